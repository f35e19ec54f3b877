//go:build linux

// Command generate writes the reference pages from the programs in bin/ and the
// CRD. Run it from the repository's root, with make generate.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"os"
)

const notice = "<!-- Written by make generate. -->\n\n"

func main() {
	if err := errors.Join(write("docs/reference/flags.md", flags), write("docs/reference/fields.md", fields), write("docs/reference/metrics.md", metrics)); err != nil {
		log.Fatal(err)
	}
}

func write(path string, page func(*bytes.Buffer) error) error {
	out := bytes.NewBufferString(notice)
	if err := page(out); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return os.WriteFile(path, out.Bytes(), 0o600)
}
