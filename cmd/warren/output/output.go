// Package output prints lines, tables, manifests and logs for the warren command.
// It escapes what a terminal would act on, because some of the server's text was
// chosen by an agent, which may be anyone's.
package output

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/yaml"
)

// A Printer writes to standard output or standard error.
type Printer struct{ io.Writer }

// Linef prints one line, whose arguments may come from the server.
func (p Printer) Linef(format string, args ...any) {
	fmt.Fprintln(p, Escape(fmt.Sprintf(format, args...)))
}

// Progress returns a function that prints a step with the time since this call.
func (p Printer) Progress() func(step string) {
	start := time.Now()
	return func(step string) { p.Linef("%5.1fs  %s", time.Since(start).Seconds(), step) }
}

// Encode prints a value in the format "json" or "yaml".
func (p Printer) Encode(value any, format string) error {
	var plain strings.Builder
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(value)
	// The encoder escapes the ASCII controls, but terminals also act on DEL and C1.
	var data []byte
	for _, r := range plain.String() {
		if r > '~' && r <= 0xffff && !unicode.IsPrint(r) {
			data = fmt.Appendf(data, `\u%04x`, r)
		} else {
			data = append(data, string(r)...)
		}
	}
	if err == nil && format == "yaml" {
		data, err = yaml.JSONToYAML(data)
	}
	if err == nil {
		_, err = p.Write(data)
	}
	return err
}

// A Table aligns rows of cells. Flush prints them.
type Table struct {
	*tabwriter.Writer
	indent string
}

// Table starts a table, each row of which begins with indent.
func (p Printer) Table(indent string) Table {
	return Table{tabwriter.NewWriter(p, 0, 0, 3, ' ', 0), indent}
}

// Row adds a row. An empty cell is shown as "-", so that awk counts the same columns in every row.
func (t Table) Row(cells ...string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		shown[i] = cmp.Or(Escape(cell), "-")
	}
	fmt.Fprintln(t, t.indent+strings.Join(shown, "\t"))
}

// Field adds a "Label: value" row for each value that is not empty.
func (t Table) Field(label string, values ...string) {
	for _, value := range values {
		if value != "" {
			t.Row(label+":", value)
		}
	}
}

// Escape replaces characters that are not printable with their Go escapes.
func Escape(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// IsTerminal reports whether a reader or writer is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Age returns how long ago a time was, or "" for the zero time.
func Age(since time.Time) string {
	if since.IsZero() {
		return ""
	}
	return duration.HumanDuration(max(0, time.Since(since)))
}

// Value returns a string as it is, and any other decoded JSON value as JSON.
func Value(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	data, _ := json.Marshal(value) // The value came from JSON, so it can be encoded.
	return string(data)
}

var shellSafe = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// ShellQuote makes a word safe to paste into a POSIX shell.
func ShellQuote(word string) string {
	if shellSafe.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
