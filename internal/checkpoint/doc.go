// Package checkpoint is what executors and their server say to each other about restore points. A
// restore point is the content of the gang's output directories at one moment, with no save under
// way. docs/checkpoints.md has the promise, and when a save is safe.
//
// The work is done in the packages below this one:
//
//	manifest  what a point is, and its stored form
//	journal   what has been written since the last finished save
//	sidefile  pure rules: which files are logs, databases or notes?
//	judge     pure rules: is this moment a finished save?
//	rounds    pure rules: confirming and capturing a save, and an attempt's end
//	compose   making the next point of the members' changes
//	naming    the one guess from names, for hard links and logs
//	disk      calls on local files
//	watch     scanning a directory, and capturing its files
//	restore   making a directory hold a point
//	layout    where a point's bytes lie in the store
//	keeper    the server's side: commit, retention and takeover
//	member    an executor's side: restore and upload
package checkpoint
