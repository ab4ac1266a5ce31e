package vault

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/lacuna-ledger/lacuna/internal/rootkey"
)

// root is one transit key. Each method reads the key's state first, which makes it safe to repeat,
// and keeps a token with too many rights from making a key by encrypting under a missing one.
type root struct {
	home *Home
	name string
}

// keyState is what Vault says of a transit key.
type keyState struct {
	Latest               rootkey.Version `json:"latest_version"`
	MinAvailable         rootkey.Version `json:"min_available_version"` // 0 until the first trim
	MinDecryption        rootkey.Version `json:"min_decryption_version"`
	Exportable           bool            `json:"exportable"`
	AllowPlaintextBackup bool            `json:"allow_plaintext_backup"`
	AutoRotateSeconds    int64           `json:"auto_rotate_period"`
}

// versions counts those below min_decryption_version too: anyone who may lower that setting has them back.
func (k keyState) versions() rootkey.Versions {
	return rootkey.Versions{Oldest: max(k.MinAvailable, 1), Newest: k.Latest}
}

func (k keyState) mayHaveLeft() bool { return k.Exportable || k.AllowPlaintextBackup }

func (r *root) String() string { return "key " + r.name + " in " + r.home.String() }

func (r *root) keyPath() string { return r.home.mount + "/keys/" + r.name }

func (r *root) errorf(kind error, format string, args ...any) error {
	return fmt.Errorf("%s: %w: %s", r, kind, fmt.Sprintf(format, args...))
}

func (r *root) locate(err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", r, err)
	}
	return nil
}

func (r *root) send(ctx context.Context, request request) (answer, error) {
	got, err := r.home.session.send(ctx, request)
	return got, r.locate(err)
}

func (r *root) state(ctx context.Context) (keyState, error) {
	got, err := r.send(ctx, request{method: http.MethodGet, path: r.keyPath()})
	if err == nil && got.Data.Latest == 0 {
		err = r.errorf(rootkey.ErrRefused, "%s is not a transit engine", r.home.mount)
	}
	return got.Data.keyState, err
}

// confinedState is state for the calls that promise something of a version's end. Unwrap does without:
// Vault cannot take the two settings back, and the ledger must still be able to move away.
func (r *root) confinedState(ctx context.Context) (keyState, error) {
	state, err := r.state(ctx)
	if err == nil && state.mayHaveLeft() {
		err = r.errorf(rootkey.ErrRefused, "it is exportable or allows a plaintext backup, so a version may outlive its destruction: "+
			"`lacuna keys move` gives the ledger a new root")
	}
	return state, err
}

// checkNoAutoRotation refuses a key that Vault rotates, since its versions look like those of a second daemon.
func (r *root) checkNoAutoRotation(state keyState) error {
	if state.AutoRotateSeconds != 0 {
		return r.errorf(rootkey.ErrRefused, "Vault rotates it too: run `vault write %s/config auto_rotate_period=0`", r.keyPath())
	}
	return nil
}

func (r *root) Create(ctx context.Context) error {
	state, err := r.confinedState(ctx)
	if errors.Is(err, rootkey.ErrMissing) {
		if _, err := r.send(ctx, post(r.keyPath(), parameters{Type: "aes256-gcm96"})); err != nil {
			return err
		}
		state, err = r.confinedState(ctx)
	}
	if err != nil {
		return err
	}
	return r.checkNoAutoRotation(state)
}

func (r *root) Versions(ctx context.Context) (rootkey.Versions, error) {
	state, err := r.state(ctx)
	if err != nil {
		return rootkey.Versions{}, err
	}
	return state.versions(), nil
}

func ciphertextPrefix(version rootkey.Version) string { return fmt.Sprintf("vault:v%d:", version) }

func (r *root) Wrap(ctx context.Context, key []byte) (rootkey.Wrapped, error) {
	state, err := r.confinedState(ctx)
	if err != nil {
		return rootkey.Wrapped{}, err
	}
	got, err := r.send(ctx, post(r.home.mount+"/encrypt/"+r.name, parameters{Plaintext: key, KeyVersion: state.Latest}))
	if err != nil {
		return rootkey.Wrapped{}, err
	}
	encoded, hasPrefix := strings.CutPrefix(got.Data.Ciphertext, ciphertextPrefix(state.Latest))
	sealed, err := base64.StdEncoding.DecodeString(encoded)
	if !hasPrefix || err != nil || len(sealed) == 0 {
		return rootkey.Wrapped{}, r.errorf(rootkey.ErrRefused, "the answer is no ciphertext of version %d", state.Latest)
	}
	return rootkey.Wrapped{Version: state.Latest, Sealed: sealed}, nil
}

func (r *root) Unwrap(ctx context.Context, wrapped rootkey.Wrapped) ([]byte, error) {
	state, err := r.state(ctx)
	if err != nil {
		return nil, err
	}
	if err := r.checkUsable(state, wrapped.Version); err != nil {
		return nil, err
	}
	ciphertext := ciphertextPrefix(wrapped.Version) + base64.StdEncoding.EncodeToString(wrapped.Sealed)
	got, err := r.send(ctx, post(r.home.mount+"/decrypt/"+r.name, parameters{Ciphertext: ciphertext}))
	if err == nil && len(got.Data.Plaintext) == 0 {
		err = r.errorf(rootkey.ErrRefused, "the answer holds no plaintext")
	}
	return got.Data.Plaintext, err
}

func (r *root) checkUsable(state keyState, version rootkey.Version) error {
	if err := state.versions().CheckKept(version); err != nil {
		return r.locate(err)
	}
	if version < state.MinDecryption {
		return r.errorf(rootkey.ErrRefused, "version %d exists, but min_decryption_version is %d", version, state.MinDecryption)
	}
	return nil
}

func (r *root) Begin(ctx context.Context, after rootkey.Version) error {
	state, err := r.confinedState(ctx)
	if err != nil {
		return err
	}
	if err := r.checkNoAutoRotation(state); err != nil {
		return err
	}
	if state.Latest > after {
		return nil
	}
	if err := state.versions().CheckKept(after); err != nil {
		return r.locate(err)
	}
	_, err = r.send(ctx, post(r.keyPath()+"/rotate", parameters{}))
	return err
}

func (r *root) DestroyBefore(ctx context.Context, keep rootkey.Version) error {
	state, err := r.confinedState(ctx)
	if err != nil {
		return err
	}
	if err := r.checkUsable(state, keep); err != nil {
		return err
	}
	if state.versions().Oldest == keep {
		return nil
	}

	// Only the trim destroys. Vault allows it once both minimums are set, and neither is below it.
	if _, err := r.send(ctx, post(r.keyPath()+"/config", parameters{MinDecryptionVersion: keep, MinEncryptionVersion: keep})); err != nil {
		return err
	}
	if _, err := r.send(ctx, post(r.keyPath()+"/trim", parameters{MinAvailableVersion: keep})); err != nil {
		return err
	}

	// A certificate will rest on this, so it is read back.
	state, err = r.confinedState(ctx)
	if err == nil && state.versions().Oldest < keep {
		err = r.errorf(rootkey.ErrUnavailable, "version %d is still there after the trim", state.versions().Oldest)
	}
	return err
}

func (r *root) Destroy(ctx context.Context) error {
	state, err := r.state(ctx)
	if errors.Is(err, rootkey.ErrMissing) {
		return nil
	}
	if err != nil {
		return err
	}
	// A success would be taken for the end of all that the root has wrapped.
	if state.mayHaveLeft() {
		return r.errorf(rootkey.ErrRefused, "it is exportable or allows a plaintext backup, so a copy may outlive it: delete it in Vault yourself")
	}
	if _, err := r.send(ctx, post(r.keyPath()+"/config", parameters{DeletionAllowed: true})); err != nil {
		return err
	}
	_, err = r.send(ctx, request{method: http.MethodDelete, path: r.keyPath()})
	return err
}
