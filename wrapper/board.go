package wrapper

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"muster/internal/proctree"
	"muster/internal/record"
	"muster/reservation"
	"muster/tensorboard"
)

// hostsBoard reports whether this executor is to run TensorBoard, and can.
func (e *executor) hostsBoard(a *reservation.Assignment) bool {
	asLead := a.Index == 0 && (a.TensorBoard == "auto" || a.TensorBoard == "lead")
	if !asLead && a.Task.Role != reservation.TensorBoard {
		return false
	}
	_, err := tensorboard.Find(e.Env, e.python())
	if err != nil && a.TensorBoard == "auto" {
		e.Log.Info(err)
	} else if err != nil {
		e.Log.Warn(err)
	}
	return err == nil
}

// python is the command's interpreter, if it has one: TensorBoard is likely to
// be installed beside it.
func (e *executor) python() string {
	if len(e.Command) > 0 && strings.HasPrefix(filepath.Base(e.Command[0]), "python") {
		return e.Command[0]
	}
	return ""
}

// startBoard runs TensorBoard in the background until stop is called. Trouble
// with it is only ever a warning.
func (e *executor) startBoard(a *reservation.Assignment, w *workspace) (stop func()) {
	return spawn(func(ctx context.Context) {
		defer close(w.noBoard)
		if err := e.serveBoard(ctx, a, w); err != nil && ctx.Err() == nil {
			e.Log.Warnf("going on without TensorBoard: %v", err)
		}
	})
}

func (e *executor) serveBoard(ctx context.Context, a *reservation.Assignment, w *workspace) error {
	port, err := e.Ports.Hold()
	if err != nil {
		return err
	}
	defer port.Release()

	board, err := tensorboard.Start(tensorboard.Options{
		Start: proctree.StartHelper, Env: e.Env, Python: e.python(),
		Dirs: []string{w.files.Dir()}, Host: listenHost(a.Address), Port: port.Number,
	})
	if err != nil {
		return err
	}
	defer board.Stop()

	url, err := board.Wait(ctx)
	if err != nil {
		return err
	}
	url = strings.Replace(url, reservation.Endpoint{Host: listenHost(a.Address), Port: port.Number}.String(),
		reservation.Endpoint{Host: a.Address, Port: port.Number}.String(), 1)
	e.Log.Infof("TensorBoard is at %s", url)
	e.server.Send(reservation.Report{Board: &url})
	defer func() {
		e.server.Send(reservation.Report{Board: new("")})
		if _, _, lost := e.inbox.ending(); lost != nil {
			w.spool.Delete(record.BoardFile) // The server is not there to do it.
		}
	}()

	select {
	case <-ctx.Done():
		return nil
	case <-board.Done():
		return fmt.Errorf("it stopped: %w", board.Err())
	}
}

// listenHost is the advertised address, unless that is not this host's own, as
// behind NAT.
func listenHost(advertised string) string {
	if host := reservation.ListenHost(advertised); host != "" {
		return host
	}
	return "0.0.0.0"
}
