package output

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"regexp"
	"strings"
)

// logPart splits a line. Its group matches the controls that are harmless on a terminal: colours and spacing.
var logPart = regexp.MustCompile(`(\x1b\[[0-9;]*m|\t|\r?\n)|[^\x1b\t\r\n]+|.`)

// Log copies a log. On a terminal it escapes all but the harmless controls, because the log may be someone else's.
func (p Printer) Log(log io.Reader) error {
	if IsTerminal(p.Writer) {
		return copyToTerminal(p, log)
	}
	_, err := io.Copy(p.Writer, log)
	return err
}

func copyToTerminal(w io.Writer, log io.Reader) error {
	lines := bufio.NewReaderSize(log, 64<<10)
	for {
		line, readErr := lines.ReadSlice('\n')
		var shown strings.Builder
		for _, part := range logPart.FindAllStringSubmatch(string(line), -1) {
			shown.WriteString(cmp.Or(part[1], Escape(part[0])))
		}
		switch _, err := io.WriteString(w, shown.String()); {
		case err != nil:
			return err
		case errors.Is(readErr, io.EOF):
			return nil
		case readErr != nil && !errors.Is(readErr, bufio.ErrBufferFull):
			return readErr
		}
	}
}
