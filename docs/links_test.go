// Package docs_test checks that the manual's links lead somewhere.
package docs_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const index = "docs/README.md"

var (
	repository = os.DirFS("..")

	codeBlockPattern   = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpanPattern    = regexp.MustCompile("`[^`]*`")
	linkPattern        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	headingPattern     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuationPattern = regexp.MustCompile(`[^\pL\pN _-]`)
)

// A link has a path from the repository's root, and may have an anchor.
type link struct{ file, anchor string }

func TestLinksLeadSomewhere(t *testing.T) {
	for _, page := range pages(t) {
		for _, l := range relativeLinks(t, page) {
			if _, err := fs.Stat(repository, l.file); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, l.file)
			} else if l.anchor != "" && !slices.Contains(anchors(t, l.file), l.anchor) {
				t.Errorf("%s links to #%s, which is not a heading of %s", page, l.anchor, l.file)
			}
		}
	}
}

func TestIndexListsEveryPage(t *testing.T) {
	listed := relativeLinks(t, index)
	for _, page := range pages(t) {
		if strings.HasPrefix(page, "docs/") && page != index && !slices.Contains(listed, link{file: page}) {
			t.Errorf("%s does not list %s", index, page)
		}
	}
}

// pages returns the Markdown files at the repository's root and under docs.
func pages(t *testing.T) []string {
	t.Helper()
	found, err := fs.Glob(repository, "*.md")
	if err != nil {
		t.Fatal(err)
	}
	err = fs.WalkDir(repository, "docs", func(name string, _ fs.DirEntry, err error) error {
		if path.Ext(name) == ".md" {
			found = append(found, name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

// prose returns a page without its code blocks.
func prose(t *testing.T, page string) string {
	t.Helper()
	text, err := fs.ReadFile(repository, page)
	if err != nil {
		t.Fatal(err)
	}
	return codeBlockPattern.ReplaceAllString(string(text), "")
}

func relativeLinks(t *testing.T, page string) []link {
	t.Helper()
	var links []link
	for _, match := range linkPattern.FindAllStringSubmatch(codeSpanPattern.ReplaceAllString(prose(t, page), ""), -1) {
		switch file, anchor, _ := strings.Cut(match[1], "#"); {
		case file == "":
			links = append(links, link{page, anchor})
		case !strings.Contains(file, "://"):
			links = append(links, link{path.Join(path.Dir(page), file), anchor})
		}
	}
	return links
}

// anchors returns the names that GitHub gives to a page's headings.
func anchors(t *testing.T, page string) []string {
	t.Helper()
	var names []string
	for _, match := range headingPattern.FindAllStringSubmatch(prose(t, page), -1) {
		words := punctuationPattern.ReplaceAllString(strings.ToLower(match[1]), "")
		names = append(names, strings.ReplaceAll(words, " ", "-"))
	}
	return names
}
