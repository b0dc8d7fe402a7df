package console

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"
)

// rowsPerPage bounds every table, so that a page costs the same in a fleet of any size.
const rowsPerPage = 50

func (c *Console) layout(v *visit, p page) g.Node {
	tab := func(path, label string, sections ...string) g.Node {
		current := v.path == path || slices.Contains(sections, v.path)
		return h.A(h.Href(path), g.If(current, h.Aria("current", "page")), g.Text(label))
	}
	return h.Doctype(h.HTML(h.Lang("en"),
		h.Head(
			h.Meta(h.Charset("utf-8")),
			h.Meta(h.Name("viewport"), h.Content("width=device-width, initial-scale=1")),
			h.TitleEl(g.Text(p.title+" · Firn")),
			h.Link(h.Rel("icon"), h.Href("/assets/icon.svg")),
			h.Link(h.Rel("stylesheet"), h.Href("/assets/console.css")),
			h.Script(h.Type("module"), h.Src("/assets/console.js")),
		),
		h.Body(
			h.Header(
				h.A(h.Class("brand"), h.Href("/"), h.Img(h.Src("/assets/icon.svg"), h.Alt("")), g.Text("Firn")),
				h.Nav(tab("/", "Fleet"), tab("/topics", "Topics", "/topic", "/records"), tab("/groups", "Groups", "/group")),
				h.Span(h.Class("who"), g.Textf("agent %d", c.Member.ID()), g.If(v.rules != nil, g.Text(" · "+shownName(v.who.User())))),
			),
			h.Main(h.P(h.ID("stale"), h.Class("notice bad"), h.Role("status"), g.Attr("hidden")), p.fixed, g.If(p.live != nil, h.Div(h.ID("live"), p.live))),
		),
	))
}

// address makes a link's target from pairs of key and value.
func address(path string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
	}
	return path + "?" + query.Encode()
}

func link(target, label string) g.Node { return h.A(h.Href(target), g.Text(label)) }

func topicLink(name string) g.Node { return link(address("/topic", "name", name), name) }

func heading(title string, beside ...g.Node) g.Node {
	return h.Div(h.Class("heading"), h.H1(g.Text(title)), g.Group(beside))
}

func notice(tone string, children ...g.Node) g.Node {
	return h.Div(h.Class("notice "+tone), g.Group(children))
}

func badge(tone, label string) g.Node { return h.Span(h.Class("badge "+tone), g.Text(label)) }

func faint(text string) g.Node { return h.Span(h.Class("faint"), g.Text(text)) }

func card(title string, aside g.Node, children ...g.Node) g.Node {
	return h.Section(h.Class("card"), h.Div(h.Class("title"), h.H2(g.Text(title)), aside), g.Group(children))
}

func tiles(children ...g.Node) g.Node { return h.Dl(h.Class("tiles"), g.Group(children)) }

func tile(label, value, detail string) g.Node {
	return h.Div(h.Dt(g.Text(label)), h.Dd(h.Strong(g.Text(value)), faint(detail)))
}

// table takes its columns separated by |. One that begins with > holds numbers.
func table(columns string, rows g.Group, ifEmpty string) g.Node {
	if len(rows) == 0 {
		return h.P(h.Class("empty"), g.Text(ifEmpty))
	}
	head := g.Map(strings.Split(columns, "|"), func(column string) g.Node {
		label, numeric := strings.CutPrefix(column, ">")
		return h.Th(g.If(numeric, h.Class("number")), g.Text(label))
	})
	return h.Div(h.Class("scroll"), h.Table(h.THead(h.Tr(head)), h.TBody(rows)))
}

func number(text string) g.Node { return h.Td(h.Class("number"), g.Text(text)) }

func nameCell(children ...g.Node) g.Node { return h.Td(h.Class("name"), g.Group(children)) }

const notKnown = "–"

// paged returns the rows that the query's parameter asks for, and links to the others.
func paged[T any](v *visit, parameter string, all []T) ([]T, g.Node) {
	if len(all) <= rowsPerPage {
		return all, nil
	}
	last := (len(all) + rowsPerPage - 1) / rowsPerPage
	current, _ := strconv.Atoi(v.query.Get(parameter))
	current = min(max(current, 1), last)
	turn := func(label string, to int) g.Node {
		query := maps.Clone(v.query)
		query.Set(parameter, strconv.Itoa(to))
		return step(label, v.path+"?"+query.Encode(), to >= 1 && to <= last && to != current)
	}
	from, to := (current-1)*rowsPerPage, min(current*rowsPerPage, len(all))
	return all[from:to], h.Nav(h.Class("pager"),
		faint(fmt.Sprintf("%s to %s of %s", count(from+1), count(to), count(len(all)))),
		turn("First", 1), turn("Previous", current-1), turn("Next", current+1), turn("Last", last))
}

func step(label, target string, possible bool) g.Node {
	return h.A(h.Class("button"), g.If(possible, h.Href(target)), g.Text(label))
}

// filterForm returns a search box, and the test that a name matches what was typed into it.
func filterForm(v *visit, placeholder string) (g.Node, func(name string) bool) {
	typed := strings.TrimSpace(v.query.Get("q"))
	form := h.Form(h.Action(v.path), h.Role("search"),
		h.Input(h.Type("search"), h.Name("q"), h.Value(typed), h.Placeholder(placeholder), h.Aria("label", placeholder)))
	wanted := strings.ToLower(typed)
	return form, func(name string) bool { return strings.Contains(strings.ToLower(name), wanted) }
}

// firstIf orders what is true before what is false.
func firstIf(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
