package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"firn/internal/idle"
)

// printer puts results on out, and all else on notes.
type printer struct {
	out, notes io.Writer
	asJSON     bool
}

// show prints value under --json, and otherwise what describe writes.
func (p printer) show(value any, describe func(*page)) error {
	if p.asJSON {
		encoder := json.NewEncoder(p.out)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	}
	buffered := bufio.NewWriter(p.out)
	page := &page{tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0)}
	describe(page)
	return errors.Join(page.columns.Flush(), buffered.Flush())
}

// say is show for a result that is one sentence.
func (p printer) say(value any, format string, args ...any) error {
	return p.show(value, func(page *page) { page.line(format, args...) })
}

func (p printer) note(format string, args ...any) {
	_, _ = fmt.Fprintln(p.notes, printable(fmt.Sprintf(format, args...)))
}

// page is text in which adjacent rows line up. Errors surface when it is flushed.
type page struct{ columns *tabwriter.Writer }

func (p *page) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		if texts[i] = printable(fmt.Sprint(cell)); texts[i] == "" {
			texts[i] = "-"
		}
	}
	_, _ = fmt.Fprintln(p.columns, strings.Join(texts, "\t"))
}

func (p *page) line(format string, args ...any) {
	_, _ = fmt.Fprintln(p.columns, printable(fmt.Sprintf(format, args...)))
}

// printable quotes text that could steer a terminal or break a table.
func printable(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl) {
		return text
	}
	return strconv.QuoteToGraphic(text)
}

func formatBytes(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

func formatIDs(ids []int32) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(ids), "[]"), " ", ",")
}

func yesOrNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

// orDash is a table's cell for a figure that may be unknown.
func orDash(n *int64) string {
	if n == nil {
		return "-"
	}
	return strconv.FormatInt(*n, 10)
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

// progress shows state until stop is called: on one line of a terminal, or now and then in a log. Quick work shows nothing.
func (p printer) progress(state func() string) (stop func()) {
	const clearLine = "\r\x1b[K"
	interval, before, after := 5*time.Second, "", "\n"
	if isTerminal(p.notes) {
		interval, before, after = time.Second, clearLine, ""
	}
	ctx, cancel := context.WithCancel(context.Background())
	var showing sync.WaitGroup
	showing.Go(func() {
		closing := ""
		for start := time.Now(); idle.Sleep(ctx, interval); closing = before {
			_, _ = fmt.Fprintf(p.notes, "%s[%v] %s%s", before, time.Since(start).Round(time.Second), printable(state()), after)
		}
		_, _ = io.WriteString(p.notes, closing)
	})
	return func() {
		cancel()
		showing.Wait()
	}
}
