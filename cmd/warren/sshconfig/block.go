package sshconfig

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	beginMark = "# BEGIN warren config-ssh"
	endMark   = "# END warren config-ssh"
	// byteOrderMark must stay at the start of a file that has one.
	byteOrderMark = "\ufeff"
)

// cutBlock returns what precedes and follows the block. If there is no block, all the text follows.
func cutBlock(text []byte) (before, after []byte, _ error) {
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, nil, errors.New("it is not UTF-8 text")
	}
	var begins, ends []int
	offset := 0
	for line := range bytes.Lines(text) {
		switch string(bytes.TrimSpace(line)) {
		case beginMark:
			begins = append(begins, offset)
		case endMark:
			ends = append(ends, offset+len(line))
		}
		offset += len(line)
	}
	switch {
	case len(begins)+len(ends) == 0:
		return nil, text, nil
	case len(begins) != 1 || len(ends) != 1 || ends[0] <= begins[0]:
		return nil, nil, fmt.Errorf("it needs one line %q and after it one %q, or neither; delete what is left of that block", beginMark, endMark)
	}
	for line := range bytes.Lines(text[begins[0]:ends[0]]) {
		if keyword, _ := parseDirective(string(line)); keyword != "" && keyword != "include" {
			return nil, nil, fmt.Errorf("the line %q would be lost; move it below %q", bytes.TrimSpace(line), endMark)
		}
	}
	return text[:begins[0]], text[ends[0]:], nil
}

// setBlock returns text with a block of these lines, or with none if there are none.
// A new block goes at the top, because ssh uses an option's first value.
func setBlock(text []byte, lines []string) ([]byte, error) {
	body := bytes.TrimPrefix(text, []byte(byteOrderMark))
	before, after, err := cutBlock(body)
	if err != nil {
		return nil, err
	}
	// Some editors add a Host at the top. Below it, the block would apply to that host alone.
	for line := range bytes.Lines(before) {
		if keyword, _ := parseDirective(string(line)); keyword == "host" || keyword == "match" {
			before, after = nil, slices.Concat(before, after)
			break
		}
	}
	var block []byte
	if len(lines) > 0 {
		newline := "\n"
		if first, _, _ := bytes.Cut(body, []byte("\n")); bytes.HasSuffix(first, []byte("\r")) {
			newline = "\r\n"
		}
		block = []byte(strings.Join(slices.Concat([]string{beginMark}, lines, []string{endMark, ""}), newline))
	}
	return slices.Concat(text[:len(text)-len(body)], before, block, after), nil
}

// includeLine returns an Include for a path. Only some versions of ssh expand % and $
// there, so the wildcard ? takes their place.
func includeLine(system, path string) (string, error) {
	path, err := portableWord(system, path)
	return `Include "` + strings.NewReplacer("%", "?", "$", "?", "[", "?", "*", "?").Replace(path) + `"`, err
}
