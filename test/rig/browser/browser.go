// Package browser drives a real Chromium for tests. It reaches only this machine:
// localhost, *.localhost and *.test are 127.0.0.1, and no other name exists.
//
// Every method waits for up to rig.Timeout, and fails the test if it cannot do
// its job. Waits outlast redirects and reloads.
package browser

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// Keys for Press, beside those that are characters.
const (
	Tab    = kb.Tab
	Enter  = kb.Enter
	Escape = kb.Escape
)

const resolverRules = "MAP localhost 127.0.0.1, MAP *.localhost 127.0.0.1, MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"

// Options say how to run Chromium. The zero value is fine.
type Options struct {
	IgnoreCertificateErrors bool
}

// A Browser is one tab of a Chromium with a profile of its own.
type Browser struct {
	// Close ends it before the test does.
	Close func()

	t   testing.TB
	ctx context.Context

	mu       sync.Mutex
	problems []string
}

// Start returns a Browser that ends with the test.
func Start(t testing.TB, o Options) *Browser {
	t.Helper()
	allocator, awaitExit := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(rigtest.Need(t, "chromium")), chromedp.NoSandbox, chromedp.DisableGPU,
		chromedp.StartTimeout(rig.Timeout), chromedp.WindowSize(1280, 900),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", resolverRules),
		chromedp.Flag("ignore-certificate-errors", o.IgnoreCertificateErrors))...)
	ctx, cancel := chromedp.NewContext(allocator)
	b := &Browser{t: t, ctx: ctx}
	var listening sync.WaitGroup
	b.Close = sync.OnceFunc(func() {
		cancel()
		awaitExit()
		listening.Wait()
	})
	t.Cleanup(b.Close)
	// The first call starts Chromium, which lives as long as that call's context.
	b.check("starting Chromium", chromedp.Do(ctx))
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for message, err := range messages {
			if err == nil && (message.IsException() || message.Source == "security") {
				b.mu.Lock()
				b.problems = append(b.problems, message.URL+": "+message.Text)
				b.mu.Unlock()
			}
		}
	})
	return b
}

// Problems returns the uncaught exceptions and the breaches of a page's security policy so far.
func (b *Browser) Problems() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.problems)
}

// Open goes to a URL, and returns once a page has begun to arrive, whatever its status.
func (b *Browser) Open(url string) {
	b.t.Helper()
	b.do("opening "+url, func(ctx context.Context) error {
		result, err := chromedp.Call(ctx, page.Navigate, page.NavigateParams{URL: url})
		if err == nil && result.ErrorText != "" && result.ErrorText != "net::ERR_HTTP_RESPONSE_CODE_FAILURE" {
			err = errors.New(result.ErrorText)
		}
		return err
	})
}

// Eval returns the value of a JavaScript expression, or of the promise that it yields.
func Eval[T any](b *Browser, expression string) T {
	b.t.Helper()
	value, err := eval[T](b, expression)
	b.check("evaluating "+expression, err)
	return value
}

// URL returns the page's address.
func (b *Browser) URL() string {
	b.t.Helper()
	return await[string](b, "reading the address", "location.href")
}

// Text returns what the first visible element that a selector matches shows.
func (b *Browser) Text(selector string) string {
	b.t.Helper()
	return await[string](b, "waiting for "+selector, find(selector, "")+"?.innerText")
}

// WaitFor waits until a JavaScript expression is truthy.
func (b *Browser) WaitFor(expression string) {
	b.t.Helper()
	await[bool](b, "waiting for "+expression, "(async () => await ("+expression+") ? true : null)()")
}

// WaitText waits until the page shows a text.
func (b *Browser) WaitText(text string) {
	b.t.Helper()
	b.WaitFor("document.body?.innerText.includes(" + quote(text) + ")")
}

// WaitVisible waits until a selector matches an element that can be seen.
func (b *Browser) WaitVisible(selector string) {
	b.t.Helper()
	await[bool](b, "waiting for "+selector, find(selector, "")+" && true")
}

// Click clicks with the mouse on the first visible element that a selector matches.
func (b *Browser) Click(selector string) {
	b.t.Helper()
	b.ClickText(selector, "")
}

// ClickText is Click among the elements that show a text.
func (b *Browser) ClickText(selector, text string) {
	b.t.Helper()
	what := fmt.Sprintf("clicking on %s %q", selector, text)
	at := await[[2]float64](b, what, `(e => {
		if (!e || e.matches(":disabled, [aria-disabled=true]")) return null;
		e.scrollIntoView({block: "nearest"});
		const box = e.getClientRects()[0], at = [box.x + box.width / 2, box.y + box.height / 2];
		return e.contains(document.elementFromPoint(...at)) ? at : null;
	})(`+find(selector, text)+")")
	b.do(what, func(ctx context.Context) error { return chromedp.Do(ctx, chromedp.MouseClickXY(at[0], at[1])) })
}

// Type puts a text in the place of what a field holds, and leaves the focus there.
func (b *Browser) Type(selector, text string) {
	b.t.Helper()
	await[bool](b, "waiting for "+selector, "(e => e && (e.focus(), e.select?.(), document.activeElement === e || null))("+find(selector, "")+")")
	b.do("typing into "+selector, func(ctx context.Context) error {
		_, err := chromedp.Call(ctx, input.InsertText, input.InsertTextParams{Text: text})
		return err
	})
}

// Press presses one key after another, wherever the focus is.
func (b *Browser) Press(keys string) {
	b.t.Helper()
	b.do(fmt.Sprintf("pressing %q", keys), func(ctx context.Context) error { return chromedp.Do(ctx, chromedp.KeyEvent(keys)) })
}

// find returns an expression for an element, which is undefined if there is none.
func find(selector, text string) string {
	return fmt.Sprintf(`[...document.querySelectorAll(%s)].find(e => e.checkVisibility() && (e.innerText ?? "").includes(%s))`, quote(selector), quote(text))
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // Every string can be encoded.
	return string(quoted)
}

func eval[T any](b *Browser, expression string) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, rig.Timeout)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// await evaluates an expression until it is neither null nor undefined.
func await[T any](b *Browser, what, expression string) T {
	b.t.Helper()
	var value *T
	b.check(what, rig.Poll(rig.Timeout, func() (err error) {
		value, err = eval[*T](b, expression)
		if b.ctx.Err() != nil {
			return fmt.Errorf("the browser has %w", rig.ErrExited)
		}
		if err == nil && value == nil {
			return errors.New("it has not happened")
		}
		return err
	}))
	return *value
}

func (b *Browser) do(what string, step func(context.Context) error) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, rig.Timeout)
	defer cancel()
	b.check(what, step(ctx))
}

func (b *Browser) check(what string, err error) {
	b.t.Helper()
	if err != nil {
		shown, _ := eval[string](b, `location.href + "\n" + document.body?.innerText`) // There may be no page to describe.
		b.t.Fatalf("%s: %v\nthe page is %.3000s\n%s", what, err, shown, strings.Join(b.Problems(), "\n"))
	}
}
