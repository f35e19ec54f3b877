package agent

import (
	"context"

	"github.com/warren-rde/warren/internal/setup"
)

// noticeInTerminals implements idle.NoticeFunc.
func (a *Agent) noticeInTerminals(text string) (terminals int) {
	state, _ := a.workspace.State()
	a.workspace.Notify(text)
	return state.Terminals
}

// recordWorkspaceUse counts keystrokes and a running setup as use, until ctx ends.
func (a *Agent) recordWorkspaceUse(ctx context.Context) {
	for inputs := uint64(0); ctx.Err() == nil; {
		state, changed := a.workspace.State()
		a.activity.SetSettingUp(state.Setup != nil && state.Setup.State == setup.Running)
		if state.Inputs != inputs {
			inputs = state.Inputs
			a.activity.Keystroke()
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}
