package dataplane

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/warren-rde/warren/internal/tunnel"
)

// A reason that is not listed has no series until it happens, and rate() misses that first time.
func TestEveryRefusalStartsAtZero(t *testing.T) {
	reason := regexp.MustCompile(`(?:problem\{http\.\w+, |refusals\.WithLabelValues\()"(\w+)"`)
	files, _ := filepath.Glob("*.go") // Only a bad pattern is an error.
	used := []string{tunnel.NoSuchService}
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range reason.FindAllSubmatch(source, -1) {
			used = append(used, string(match[1]))
		}
	}
	slices.Sort(used)
	if used = slices.Compact(used); !slices.Equal(used, refusalReasons) {
		t.Errorf("the code refuses for\n%q, but refusalReasons has\n%q", used, refusalReasons)
	}
}
