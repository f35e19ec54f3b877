package cli

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"golang.org/x/term"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/warren-rde/warren/crds"
)

// printable spells out what a terminal would act on instead of showing. Some of
// what the server sends was chosen by an agent, which may be anyone's.
func printable(text string) string {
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

// isTerminal takes a command's input or output.
func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// say prints one line, whose arguments may come from the server.
func say(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, printable(fmt.Sprintf(format, args...)))
}

// A table aligns rows of cells that may come from the server.
type table struct {
	*tabwriter.Writer
	indent string
}

func newTable(w io.Writer, indent string) table {
	return table{tabwriter.NewWriter(w, 0, 0, 3, ' ', 0), indent}
}

// row shows an empty cell as "-", so that columns stay put for awk.
func (t table) row(cells ...string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		if shown[i] = printable(cell); cell == "" {
			shown[i] = "-"
		}
	}
	fmt.Fprintln(t, t.indent+strings.Join(shown, "\t"))
}

// addresses returns where users reach a service, the plainest first. A TCP port
// is on tcpHost unless the server names another.
func addresses(service crds.ServiceStatus, tcpHost string) []string {
	var all []string
	if service.Port != 0 {
		all = append(all, cmp.Or(service.Address, net.JoinHostPort(tcpHost, strconv.Itoa(int(service.Port)))))
	}
	for _, url := range []string{service.URL, service.HTTPSURL} {
		if url != "" && (len(all) == 0 || all[0] != url) {
			all = append(all, url)
		}
	}
	return all
}

func age(since metav1.Time) string {
	if since.IsZero() {
		return ""
	}
	return duration.HumanDuration(max(0, time.Since(since.Time)))
}

var shellSafe = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellQuote makes a word safe to paste into a POSIX shell.
func shellQuote(word string) string {
	if shellSafe.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
