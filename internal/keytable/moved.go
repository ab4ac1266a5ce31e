// Package keytable has moved to [textkey].
package keytable

import "github.com/lacuna-ledger/lacuna/internal/textkey"

// Key is [textkey.Key].
type Key = textkey.Key

// Text is [textkey.Of].
func Text(text string) Key { return textkey.Of(text) }
