package keyring

import "context"

// HasPlainSecrets reports whether anything of format 1 is still to be wrapped.
func (k *Keyring) HasPlainSecrets() bool {
	t := k.table.Load()
	k.mu.Lock()
	leased := k.end
	k.mu.Unlock()
	for n, page := range t.Listed() {
		if page.Key.IsZero() && n.First() < leased && len(k.pageOn(page.Side, n)) > 0 {
			return true
		}
	}
	return !t.HasRoot()
}

// Migrate wraps the secrets and the signing key of format 1, and overwrites the plain ones.
// It destroys nothing of a root that exists, so a folder that may be a copy can do it too.
func (k *Keyring) Migrate(ctx context.Context) error {
	k.changing.Lock()
	defer k.changing.Unlock()
	if !k.table.Load().HasRoot() {
		if _, err := k.move(ctx, k.options.Roots.Home, false); err != nil {
			return err
		}
	}
	// Pages that were leased meanwhile are still plain.
	for k.HasPlainSecrets() {
		if err := k.wrapTheRest(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (k *Keyring) wrapTheRest(ctx context.Context) error {
	if _, err := k.checkRoot(ctx); err != nil {
		return err
	}
	p, err := k.prepareWithoutVersion(ctx)
	if err != nil {
		return err
	}
	id := k.table.Load().Root
	fresh, err := newTableKey(ctx, k.home, id, k.options.rootIn(k.home, id))
	if err != nil {
		return err
	}
	return k.replaceKeys(ctx, p, fresh)
}
