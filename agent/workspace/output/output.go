// Package output turns what setup commands print into lines that are safe to log and to show in a terminal.
package output

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"
)

const (
	mask = "***"
	// maxLine is the length at which a line that does not end is logged anyway.
	maxLine = 16 << 10
	// minSecretLine is the shortest line of a secret of several lines that is masked. Shorter ones
	// are punctuation, such as the braces of a JSON file.
	minSecretLine = 4
	// progressInterval is the least time between two lines that were meant to overwrite each other.
	progressInterval = time.Second
)

var escapeSequence = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b]*(\a|\x1b\\)|[ -/]*[0-~])`)

// A Log writes whole lines, without secrets or control characters.
type Log struct {
	secrets atomic.Pointer[secrets]

	mu  sync.Mutex
	out io.Writer
}

type secrets struct {
	replacer *strings.Replacer
	longest  int
}

// New returns a Log that writes to out.
func New(out io.Writer) *Log {
	l := &Log{out: out}
	l.Mask(nil)
	return l
}

// Mask sets the values that are never shown.
func (l *Log) Mask(values []string) {
	var parts []string
	for _, value := range values {
		lines := strings.FieldsFunc(value, func(r rune) bool { return r == '\n' || r == '\r' })
		for _, line := range lines {
			if line = strings.TrimSpace(line); len(line) >= minSecretLine || line != "" && len(lines) == 1 {
				parts = append(parts, line)
			}
		}
	}
	// A Replacer prefers its earlier pairs, and one secret may begin with another.
	slices.SortFunc(parts, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	longest := 0
	for _, part := range parts {
		pairs, longest = append(pairs, part, mask), max(longest, len(part))
	}
	l.secrets.Store(&secrets{strings.NewReplacer(pairs...), longest})
}

// Clean returns text as one line, without secrets or control characters.
func (l *Log) Clean(text string) string {
	replacer := l.secrets.Load().replacer
	text = replacer.Replace(text)
	plain := strings.Map(func(r rune) rune {
		switch {
		case r == '\n':
			return ' '
		case r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)):
			return -1
		}
		return r
	}, escapeSequence.ReplaceAllString(text, ""))
	if plain != text { // Colours may have stood in the middle of a secret.
		plain = replacer.Replace(plain)
	}
	return strings.TrimRight(plain, " ")
}

// Printf logs a line of Warren's own.
func (l *Log) Printf(format string, args ...any) {
	l.write("warren: " + l.Clean(fmt.Sprintf(format, args...)))
}

func (l *Log) write(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fmt.Fprintln(l.out, line)
}

// A Writer logs the output of one command. It is for one goroutine.
type Writer struct {
	log     *Log
	prefix  string
	observe func(line string)

	pending []byte
	// progress is the latest line that ended in a carriage return, if it has not been logged.
	progress     string
	afterReturn  bool
	lastProgress time.Time
	quietUntil   time.Time
}

// Writer returns a Writer whose lines begin with [name], if name is not empty. If observe is not nil,
// it gets each line too.
func (l *Log) Writer(name string, observe func(line string)) *Writer {
	w := &Writer{log: l, observe: observe}
	if name != "" {
		w.prefix = "[" + l.Clean(name) + "] "
	}
	return w
}

// QuietFor drops the lines of the next d, so that only a slow command shows its progress.
func (w *Writer) QuietFor(d time.Duration) { w.quietUntil = time.Now().Add(d) }

func (w *Writer) Write(p []byte) (int, error) {
	w.pending = append(w.pending, p...)
	for {
		end := bytes.IndexAny(w.pending, "\r\n")
		if end < 0 {
			break
		}
		w.endLine(string(w.pending[:end]), w.pending[end] == '\r')
		w.pending = w.pending[end+1:]
	}
	// The end of a long line stays behind, because it may be the beginning of a secret.
	if s := w.log.secrets.Load(); len(w.pending) > maxLine+s.longest {
		masked := s.replacer.Replace(string(w.pending))
		cut := max(len(masked)-s.longest, 0)
		w.endLine(masked[:cut], false)
		w.pending = []byte(masked[cut:])
	}
	return len(p), nil
}

func (w *Writer) endLine(line string, overwritten bool) {
	switch {
	case line == "" && w.afterReturn && !overwritten:
		if w.progress != "" {
			w.emit(w.progress)
		}
	case !overwritten:
		w.emit(line)
	case line != "" && time.Since(w.lastProgress) >= progressInterval:
		w.lastProgress = time.Now()
		w.emit(line)
	case line != "":
		w.progress = line
	}
	w.afterReturn = overwritten
}

func (w *Writer) emit(line string) {
	line, w.progress = w.log.Clean(line), ""
	if time.Now().Before(w.quietUntil) {
		return
	}
	w.log.write(w.prefix + line)
	if w.observe != nil {
		w.observe(line)
	}
}

// Flush logs a last line that did not end.
func (w *Writer) Flush() {
	if len(w.pending) > 0 || w.afterReturn {
		w.endLine(string(w.pending), false)
		w.pending = nil
	}
}
