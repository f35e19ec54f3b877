package image

import (
	"runtime"
	"strings"
	"testing"
)

func rewriteText(text, target string) (string, error) {
	w := rewriter{args: map[string]string{"GIVEN": "given"}, target: target, preamble: "LABEL a=b", resolve: func(name string) (string, error) {
		_, err := parseName(name)
		return "<" + name + ">", err
	}}
	text, err := w.rewrite(text)
	return strings.ReplaceAll(text, "LABEL a=b\n", ""), err
}

func TestRewrite(t *testing.T) {
	for _, test := range []struct{ name, text, target, want string }{
		{"comments and continuations", "\ufeff# syntax=evil/frontend\r\nfrom a\r\nrun one \\ \r\n# no\n\n  two\\\n", "",
			"FROM <a> AS stage-0\nRUN one   two\n"},
		{"arguments", "ARG V=\"3.1\" GIVEN=no\nARG W=$V-x EMPTY\nFROM py:${W}${EMPTY:+no}-${EMPTY:-$GIVEN}-$TARGETARCH\nARG V=late", "",
			"ARG V=\"3.1\" GIVEN=no\nARG W=$V-x EMPTY\nFROM <py:3.1-x-given-" + runtime.GOARCH + "> AS stage-0\nARG V=late\n"},
		{"stages", "FROM --platform=$BUILDPLATFORM a AS One\nFROM one\nFROM scratch\nCOPY --from=ONE x y\nCOPY --from=1 x y\nCOPY --chown=\"$U:1\" --from=b:2 x y", "",
			"FROM <a> AS stage-0\nFROM stage-0 AS stage-1\nFROM scratch AS stage-2\nCOPY --from=stage-0 x y\nCOPY --from=stage-1 x y\nCOPY --chown=$U:1 --from=<b:2> x y\n"},
		{"a later stage is an image", "FROM b\nFROM a AS b", "", "FROM <b> AS stage-0\nFROM <a> AS stage-1\n"},
		{"target", "FROM a AS dev\nRUN x\nFROM b\nADD http://h/ /", "DEV", "FROM <a> AS stage-0\nRUN x\n"},
		{"a here-document is one line", "FROM a\nRUN cat <<EOF\nFROM x\nEOF\nUSER b", "",
			"FROM <a> AS stage-0\n" + `RUN eval "$(printf %b 'cat \0074\0074EOF\nFROM x\nEOF')"` + "\nUSER b\n"},
		{"flags for speed", "FROM a\nRUN --mount=target=/c,type=cache x $((1<<2))\nADD --link a.tar *.txt $HOME/", "",
			"FROM <a> AS stage-0\nRUN x $((1<<2))\nADD a.tar *.txt $HOME/\n"},
	} {
		if got, err := rewriteText(test.text, test.target); err != nil || got != test.want {
			t.Errorf("%s: got %q, %v\nwant %q", test.name, got, err, test.want)
		}
	}
}

func TestRewriteRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"ADD http://host.test/ /":                      "line 2: ADD takes only plain paths",
		`ADD ["a", "\u0068ttp\u003a//host.test", "/"]`: "plain paths",
		"ADD git@host.test:a/b /":                      "plain paths",
		"ADD $URL /":                                   "plain paths",
		"ADD ht\\\ntp://host.test /":                   "plain paths",
		"ADD a \\\\":                                   "no arguments that can be read",
		"ONBUILD ADD a b":                              "ONBUILD",
		"RUN --network=host x":                         "--network is not supported",
		"RUN --mount=type=bind,source=/ x":             "--mount is not supported",
		"COPY --chown=a\xa0--from=b x y":               "--chown is not supported",
		"COPY \xa0--from=b x y":                        "no arguments that can be read",
		"COPY\v--from=b x y":                           "not an instruction",
		"COPY <<EOF /a\nFROM x\nEOF":                   "here-document needs BuildKit",
		"RUN cat <<EOF\nFROM x":                        `no line "EOF"`,
		"RUN cat <<EOF>a\nFROM x\nEOF":                 "here-document needs BuildKit",
		"COPY --chmod=755 a b":                         "RUN chmod",
		"COPY --from=warren.invalid/build:1 x y":       "its own workspace",
		"FROM " + strings.Repeat("ab", 32):             "not an image's name",
		"FROM oci-archive:/etc/image.tar":              "not an image's name",
		"FROM $UNSET":                                  "names no image",
		"FROM --platform=plan9/mips a":                 "platform",
	} {
		if _, err := rewriteText("FROM a\n"+text, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	if _, err := rewriteText("FROM a", "other"); err == nil {
		t.Error("a missing target was accepted")
	}
}

// What is written must read back as the same instructions, or the engine could see others.
func FuzzRewrite(f *testing.F) {
	f.Add("ARG A=b\nFROM $A AS c\nRUN x \\\n y\nCOPY --from=c a b\nADD a b\n")
	f.Add("FROM a\nRUN <<-A cat - /dev/fd/3 3<<'B'\n\tx \\\n\tA\nADD http://h /\nB\nRUN y")
	f.Fuzz(func(t *testing.T, text string) {
		written, err := rewriteText(text, "")
		if err != nil {
			return
		}
		all, err := parseDockerfile(written)
		if err != nil || len(all) != strings.Count(written, "\n") {
			t.Fatalf("%q became %q, which reads as %+v, %v", text, written, all, err)
		}
	})
}
