package idle

import "time"

const (
	// answerTimeout is how long a frozen workload is thawed for data that it does not answer.
	answerTimeout = 5 * time.Second
	// lingerTime is how long it runs on after an answer, so that it can finish what the data began.
	lingerTime = 250 * time.Millisecond
)

// Keystroke records input to a terminal, which is use however few its bytes are.
func (a *Activity) Keystroke() {
	a.touch(reasonKeystroke)
	a.signal()
}

// received is called for all data from a client, so it takes no lock.
func (a *Activity) received(c Connection, t *traffic) {
	t.bytesAtInput.Store(c.BytesTransferred())
	t.lastInput.Store(int64(max(time.Since(t.opened), 1)))
	a.signal()
}

func (a *Activity) signal() {
	if a.signalInput.Load() {
		select {
		case a.input <- struct{}{}:
		default:
		}
	}
}

// inputWithin reports whether the client has sent data within d.
func (t *traffic) inputWithin(d time.Duration) bool {
	at := time.Duration(t.lastInput.Load())
	return at > 0 && time.Since(t.opened)-at < d
}

func (a *Activity) receivedWithin(d time.Duration) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, t := range a.connections {
		if t.inputWithin(d) {
			return true
		}
	}
	return false
}

// awaitsAnswer reports whether a client's last data is still unanswered, or has only just been answered.
func (a *Activity) awaitsAnswer() (awaits bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for c, t := range a.connections {
		if !t.inputWithin(answerTimeout) {
			continue
		}
		atInput := t.bytesAtInput.Load()
		if c.BytesTransferred() == atInput {
			awaits = true
			continue
		}
		if t.answeredInput != atInput {
			t.answeredInput, t.answered = atInput, time.Now()
		}
		awaits = awaits || time.Since(t.answered) < lingerTime
	}
	return awaits
}

func (a *Activity) hasConnections() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.connections) > 0
}

// excuse keeps each connection's next so many bytes from counting as use.
func (a *Activity) excuse(bytes int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, t := range a.connections {
		t.excused = bytes
	}
}
