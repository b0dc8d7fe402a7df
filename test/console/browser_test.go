package console

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/test/harness"
)

var shotsDir = flag.String("shots", "", "folder to save screenshots in")

// browser is a headless Chromium, driven by the WebDriver protocol.
type browser struct {
	*testing.T
	session string
}

func startBrowser(t *testing.T) browser {
	address, home := harness.FreeAddress(t), t.TempDir()
	_, port, _ := net.SplitHostPort(address)
	harness.NewProcess(t, "chromedriver", harness.Command{
		Args: []string{harness.ToolPath(t, "bin/chromedriver"), "--port=" + port},
		Env:  []string{"XDG_CONFIG_HOME=" + home, "XDG_CACHE_HOME=" + home},
	}).Launch()
	b := browser{t, "http://" + address}
	harness.Eventually(t, "chromedriver answers", func(context.Context) error { return b.try(http.MethodGet, "/status", nil, nil) })
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--hide-scrollbars", "--user-data-dir=" + filepath.Join(home, "profile"),
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", // nothing leaves this machine
		"--remote-debugging-pipe",                                  // the browser ends when its driver does
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	var started struct{ SessionID string }
	b.post("/session", object{"capabilities": object{"alwaysMatch": object{
		"goog:chromeOptions": object{"binary": harness.ToolPath(t, "bin/chromium"), "args": args},
		"goog:loggingPrefs":  object{"browser": "WARNING"},
	}}}, &started)
	b.session += "/session/" + started.SessionID
	t.Cleanup(func() { require.NoError(t, b.try(http.MethodDelete, "", nil, nil)) })
	b.resize(1280, 900)
	return b
}

type object = map[string]any

func (b browser) try(method, path string, body, result any) error {
	var sent bytes.Buffer
	if body != nil {
		require.NoError(b, json.NewEncoder(&sent).Encode(body))
	}
	request, err := http.NewRequest(method, b.session+path, &sent)
	require.NoError(b, err)
	response, err := (&http.Client{Timeout: harness.Patience}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var answer struct{ Value json.RawMessage }
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s: %.300s", path, response.Status, answer.Value)
	}
	if result == nil {
		return nil
	}
	return json.Unmarshal(answer.Value, result)
}

func (b browser) post(path string, body, result any) {
	b.Helper()
	require.NoError(b, b.try(http.MethodPost, path, body, result))
}

func (b browser) open(url string) { b.post("/url", object{"url": url}, nil) }

func (b browser) devTools(command string, params object) {
	b.post("/goog/cdp/execute", object{"cmd": command, "params": params}, nil)
}

func (b browser) resize(width, height int) {
	b.devTools("Emulation.setDeviceMetricsOverride", object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false})
}

func (b browser) prefer(scheme string) {
	b.devTools("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": scheme}}})
}

func evaluate[T any](b browser, expression string) (value T) {
	b.Helper()
	b.post("/execute/sync", object{"script": "return " + expression, "args": []any{}}, &value)
	return value
}

// until waits for an expression to become true, without reloading the page.
func (b browser) until(expression string) {
	b.Helper()
	harness.Eventually(b, expression, func(context.Context) error {
		if evaluate[bool](b, "Boolean("+expression+")") {
			return nil
		}
		return fmt.Errorf("the page says:\n%s", evaluate[string](b, "document.body.innerText"))
	})
}

func (b browser) sees(texts ...string) {
	b.Helper()
	for _, text := range texts {
		quoted, _ := json.Marshal(text)
		b.until("document.body.innerText.includes(" + string(quoted) + ")")
	}
}

// act finds an element and acts on it, again if the page replaced it in between.
func (b browser) act(using, selector, action string, body object) {
	b.Helper()
	harness.Eventually(b, selector+" takes a "+action, func(context.Context) error {
		var found struct {
			ID string `json:"element-6066-11e4-a52e-4f735466cecf"`
		}
		if err := b.try(http.MethodPost, "/element", object{"using": using, "value": selector}, &found); err != nil {
			return err
		}
		return b.try(http.MethodPost, "/element/"+found.ID+"/"+action, body, nil)
	})
}

func (b browser) click(linkText string) { b.act("link text", linkText, "click", object{}) }

func (b browser) enter(field, text string) {
	const enterKey = "\ue007"
	b.act("css selector", "input[name="+field+"]", "value", object{"text": text + enterKey})
}

// complaints are the errors since the last call, breaches of the content security policy included.
func (b browser) complaints() (entries []struct{ Message string }) {
	b.post("/se/log", object{"type": "browser"}, &entries)
	return entries
}

func (b browser) shoot(name string) {
	if *shotsDir == "" {
		return
	}
	var png []byte
	require.NoError(b, b.try(http.MethodGet, "/screenshot", nil, &png))
	require.NoError(b, os.WriteFile(filepath.Join(*shotsDir, name+".png"), png, 0o600))
}
