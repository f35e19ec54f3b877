//go:build e2e && linux

package kube

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/coder/websocket"
	"github.com/google/uuid"

	"github.com/warren-rde/warren/test/must"
)

// openEditor loads code-server's page, and then opens the WebSocket on which a
// browser would manage files and terminals.
func openEditor(t *testing.T, web *http.Client, url, token string) *websocket.Conn {
	t.Helper()
	page := must.Get(fetch(t.Context(), web, url, token, http.StatusOK))(t)
	must.Do(t, mentions(page, "vscode-workbench-web-configuration"))

	ctx, cancel := context.WithTimeout(t.Context(), clusterTimeout)
	defer cancel()
	socket, _, err := websocket.Dial(ctx, url+"/?reconnection=false&skipWebSocketFrames=false&reconnectionToken="+uuid.NewString(), //nolint:bodyclose // The library does.
		&websocket.DialOptions{HTTPClient: web, HTTPHeader: http.Header{"Warren-Token": {token}, "Origin": {url}}})
	must.Do(t, err)
	t.Cleanup(func() { _ = socket.CloseNow() })
	socket.SetReadLimit(-1)

	conn := websocket.NetConn(t.Context(), socket, websocket.MessageBinary)
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	challenge := exchange(t, conn, map[string]any{"type": "auth", "auth": "00000000000000000000", "data": ""})
	must.Do(t, equal("the first answer", challenge.Type, "sign"))
	const management = 1
	verdict := exchange(t, conn, map[string]any{"type": "connectionType", "signedData": challenge.Data, "desiredConnectionType": management})
	must.Do(t, equal("the second answer", verdict, controlMessage{Type: "ok"}))

	go func() { _, _ = io.Copy(io.Discard, conn) }() // Ping needs a reader, which ends with the socket.
	return socket
}

type controlMessage struct{ Type, Data, Reason string }

// A frameHeader precedes each message of VS Code's protocol.
type frameHeader struct {
	Kind            uint8
	ID, Ack, Length uint32
}

// exchange sends a control message, and returns the next that arrives.
func exchange(t *testing.T, conn net.Conn, message map[string]any) (answer controlMessage) {
	t.Helper()
	const control = 2
	body := must.Get(json.Marshal(message))(t)
	frame := must.Get(binary.Append(nil, binary.BigEndian, frameHeader{Kind: control, Length: uint32(len(body))}))(t)
	must.Get(conn.Write(append(frame, body...)))(t)
	for {
		var header frameHeader
		must.Do(t, binary.Read(conn, binary.BigEndian, &header))
		body := must.Get(io.ReadAll(io.LimitReader(conn, int64(header.Length))))(t)
		if header.Kind == control {
			must.Do(t, json.Unmarshal(body, &answer))
			return answer
		}
	}
}
