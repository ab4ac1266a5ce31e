package terminal

// CanAsk reports whether a person is there to answer Confirm.
func (t *Terminal) CanAsk() bool { return isTerminal(t.Stdin) }
