package image

import (
	"archive/tar"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/moby/moby/api/types/jsonstream"
)

// A message is part of the engine's answer to a pull, an import or a build.
type message struct {
	jsonstream.Message
	// Failure is all that some versions of Podman send in place of Error.
	Failure string `json:"error"`
}

// readMessages returns the engine's error, if it reports one.
func readMessages(r io.Reader, handle func(message)) error {
	decoder := json.NewDecoder(r)
	for {
		var m message
		if err := decoder.Decode(&m); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if m.Error != nil {
			m.Failure = cmp.Or(m.Error.Message, m.Failure, "the engine gave no reason")
		}
		if m.Failure != "" {
			return refusal{errors.New(strings.TrimSpace(m.Failure))}
		}
		handle(m)
	}
}

// pipe returns what write writes. finish stops it, and returns its error unless the reader left first.
func pipe(write func(io.Writer) error) (r io.Reader, finish func() error) {
	reader, writer := io.Pipe()
	result := make(chan error, 1)
	go func() {
		err := write(writer)
		writer.CloseWithError(err)
		result <- err
	}()
	return reader, func() error {
		reader.Close()
		if err := <-result; !errors.Is(err, io.ErrClosedPipe) {
			return err
		}
		return nil
	}
}

func addText(archive *tar.Writer, name string, mode int64, text string) error {
	if err := archive.WriteHeader(&tar.Header{Name: name, Mode: mode, Size: int64(len(text))}); err != nil {
		return err
	}
	_, err := io.WriteString(archive, text)
	return err
}
