package sshkeys

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode"

	"github.com/warren-rde/warren/internal/tunnel"
)

const beginMarker = "# BEGIN Warren "

// A block is one workload's part of the file. It is named for the workload, because several
// agents may share a file. It also holds a digest of the token, so that an agent which is
// refused before it has learnt its workload's name can still find the block.
type block struct {
	workload string // empty for whichever block has the token
	token    string // from tokenComment
	keys     tunnel.SSHKeys
}

func tokenComment(token string) string {
	digest := sha256.Sum256([]byte("authorized_keys " + token))
	return fmt.Sprintf("# For the agent token with the digest %x", digest[:6])
}

// findWorkload returns the name of the block that has b's token, or "".
func (b *block) findWorkload(text string) string {
	var previous string
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if workload, ok := strings.CutPrefix(previous, beginMarker); ok && line == b.token {
			return workload
		}
		previous = line
	}
	return ""
}

// mergeInto returns a file's text with the block in place of its earlier version, or at the end.
func (b *block) mergeInto(text string) (string, error) {
	workload := cmp.Or(b.workload, b.findWorkload(text))
	if workload == "" {
		return text, nil
	}
	begin, end := beginMarker+workload, "# END Warren "+workload
	var section string
	for _, line := range b.keys.Lines {
		line = strings.TrimSpace(line)
		if !strings.HasPrefix(line, "#") && !strings.ContainsFunc(line, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }) {
			section += line + "\n"
		}
	}
	if section != "" {
		section = begin + "\n" + b.token + "\n" + section + end + "\n"
	}

	// Without both markers there is no telling which keys are the user's own.
	errDamaged := fmt.Errorf("the lines %q and %q must come as a pair; mend the file", begin, end)
	var out strings.Builder
	inside := false
	for line := range strings.Lines(text) {
		switch marker := strings.TrimSpace(line); {
		case marker == begin && inside, marker == end && !inside:
			return "", errDamaged
		case marker == begin, marker == end:
			out.WriteString(section)
			inside, section = !inside, ""
		case !inside:
			out.WriteString(line)
		}
	}
	if inside {
		return "", errDamaged
	}
	if section != "" && text != "" && !strings.HasSuffix(text, "\n") {
		section = "\n" + section
	}
	return out.String() + section, nil
}
