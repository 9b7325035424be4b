package native

import (
	"context"
	"math"
	"strings"

	"muster/hdfsutil/internal/wire"
)

// appendNewBlock opens a file so that the next write starts a block. The library
// would extend the last one under its old generation stamp. A replica that was
// left out, such as one reported late, would then pass for a current one, and a
// recovery would cut the others down to its length.
func (s *session) appendNewBlock(request wire.Message, send sender) (wire.Message, error) {
	const flags, appendTo, newBlock = 3, 0x04, 0x20
	const lastBlock, status, statusLength = 1, 2, 3
	reply, err := send(request.AddInt(flags, appendTo|newBlock))
	if err != nil {
		return nil, err
	}
	if reply.Get(status).Get(statusEncryption) != nil {
		return nil, errEncrypted
	}
	s.previous, s.length = reply.Get(lastBlock).Get(1), int64(reply.Get(status).Int(statusLength))
	return reply.Without(lastBlock), nil
}

// compact rewrites a closed file that has gathered many short blocks, one each
// time it was opened. They cost the NameNode memory, and it allows a file only
// 10,000. A larger file may have more, to pay for its copy. A failure does no
// harm, and the next opening tries again.
func (f *FS) compact(ctx context.Context, path string) {
	const fewest, most, bytesPerExtra = 32, 1000, 1 << 20
	const length, blocks, growing, statusBlockSize = 1, 2, 3, 11
	reply, err := f.nameNode.Call(ctx, "getBlockLocations", about(path).AddInt(2, 0).AddInt(3, math.MaxInt64))
	located := reply.Get(1)
	size, count := located.Int(length), uint64(len(located.All(blocks)))
	allowed := min(fewest+size/bytesPerExtra, most)
	if err != nil || located.Int(growing) != 0 || count < allowed {
		return
	}
	reply, err = f.nameNode.Call(ctx, "getFileInfo", about(path))
	if blockSize := reply.Get(1).Int(statusBlockSize); err == nil && blockSize > 0 && count >= size/blockSize+allowed {
		_ = f.stager.Rewrite(ctx, path, int64(size), strings.NewReader(""))
	}
}
