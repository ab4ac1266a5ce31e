package snapstore

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

// ErrDamaged reports a file of a store that is not what was written.
var ErrDamaged = errors.New("the snapshot store is damaged")

// A manifest is a signed note: a title, which is the prefix, a format and a half, and then a line of JSON.
const (
	formatPrefix  = "lacuna snapshot format "
	snapshotTitle = formatPrefix + "2: data"
	keysTitle     = formatPrefix + "2: keys"

	maxManifestSize = 1 << 20
	ManifestsFolder = "manifests"
	SnapshotsFolder = "snapshots"
)

// A Heading says whose a manifest is, and how long that ledger was when it signed.
type Heading struct {
	Ledger     string        `json:"ledger"`
	Tenant     string        `json:"tenant"`
	Lineage    state.Lineage `json:"lineage"`
	Time       time.Time     `json:"time"`
	Checkpoint string        `json:"checkpoint"`

	// Only a snapshot has these, and none that release 0.1 took. Turn is greater
	// than that of every snapshot which the store had by then.
	Turn      uint64     `json:"turn,omitempty"`
	Inventory *inventory `json:"inventory,omitempty"`
	// Positions are those of the consumers just before the snapshot, if there were any. Package consumers reads them.
	Positions json.RawMessage `json:"positions,omitempty"`

	// Head is what Checkpoint says.
	Head chain.Checkpoint `json:"-"`
}

// CompareEras puts the era that began later after the other, whatever the clocks
// said: each restore takes its blob numbers beyond those of all eras that it sees.
func CompareEras(a, b *Heading) int {
	return cmp.Compare(a.Lineage.Current().FirstBlob, b.Lineage.Current().FirstBlob)
}

func (h *Heading) heading() *Heading { return h }

// Key returns the key of the era that signed.
func (h *Heading) Key() string { return h.Lineage.Current().Key }

// Era returns the name that the files of that era go by.
func (h *Heading) Era() string { return EraOf(h.Key()) }

// EraOf returns the name that the files of a signing key's era go by.
func EraOf(key string) string {
	hash := chain.DigestOf([]byte(key))
	return hex.EncodeToString(hash[:6])
}

// A KeysManifest is what one era has put in a keys half.
type KeysManifest struct {
	Heading
	// The half has the secrets of the entries before Covered. It lists the records
	// before Listed; for those before Scrubbed, their secrets have come and gone too.
	Covered  chain.Seq `json:"covered"`
	Listed   chain.Seq `json:"listed"`
	Scrubbed chain.Seq `json:"settled"`
	// Recipients are those that the secrets are encrypted to, if they are. Those
	// of the entries from Fresh on may still be encrypted to earlier ones.
	Recipients []string  `json:"recipients,omitempty"`
	Fresh      chain.Seq `json:"fresh"`

	// The list is the pages and then Tail. PagesHash is chained over the pages.
	Pages     int    `json:"pages"`
	PagesHash []byte `json:"pages_hash"`
	Tail      []byte `json:"tail"`

	// Forgetting is set from before a snapshot of another era is removed until all that goes with it is gone.
	Forgetting *Forgetting `json:"forgetting,omitempty"`
}

// Signer signs with the key of a ledger's current era.
type Signer interface {
	Checkpoint() (signed []byte, size chain.Seq, err error)
	SignNote(text string) ([]byte, error)
}

type manifest interface{ heading() *Heading }

// NewHeading describes a ledger as it is now.
func NewHeading(l *state.State, signer Signer, tenant string) (Heading, error) {
	signed, _, err := signer.Checkpoint()
	if err != nil {
		return Heading{}, err
	}
	checkpoint, err := chain.ReadCheckpoint(signed)
	return Heading{
		Ledger: l.ID().String(), Tenant: tenant, Lineage: l.Lineage(), Time: l.Clock(),
		Checkpoint: string(signed), Head: checkpoint,
	}, err
}

// WriteSnapshot signs a snapshot's manifest and stores it. The snapshot exists from then on.
func WriteSnapshot(ctx context.Context, signer Signer, data bucket.Bucket, h *Heading) error {
	return writeManifest(ctx, signer, data, SnapshotsFolder+"/"+h.ID().String(), snapshotTitle, h)
}

// WriteKeysManifest signs an era's manifest and stores it.
func WriteKeysManifest(ctx context.Context, signer Signer, keys bucket.Bucket, m *KeysManifest) error {
	return writeManifest(ctx, signer, keys, ManifestsFolder+"/"+m.Era(), keysTitle, m)
}

func writeManifest(ctx context.Context, signer Signer, b bucket.Bucket, name, title string, m manifest) error {
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	signed, err := signer.SignNote(title + "\n" + string(body) + "\n")
	if err != nil {
		return err
	}
	return bucket.Write(ctx, b, name, signed)
}

func readManifest(ctx context.Context, b bucket.Bucket, name, title string, m manifest) error {
	signed, err := bucket.Read(ctx, b, name, maxManifestSize)
	if err != nil {
		return err
	}
	if err := parseManifest(signed, title, m); errors.Is(err, chain.ErrUnsupported) {
		return fmt.Errorf("%s: %w", name, err)
	} else if err != nil {
		return fmt.Errorf("%w: %s: %w", ErrDamaged, name, err)
	}
	return nil
}

// parseManifest accepts what the key named inside has signed. Whether that key
// is the ledger's is for the caller to find out from the chain.
func parseManifest(signed []byte, title string, m manifest) error {
	first, rest, _ := strings.Cut(string(signed), "\n")
	// Format 1 differs only in the entries that it can hold. The number keeps a build that cannot read them away from the store.
	if strings.HasPrefix(first, formatPrefix+"1:") {
		title = strings.Replace(title, "2:", "1:", 1)
	} else if strings.HasPrefix(first, formatPrefix) && !strings.HasPrefix(first, formatPrefix+"2:") {
		return fmt.Errorf("%w: this build reads snapshots of formats 1 and 2", chain.ErrUnsupported)
	}
	body, _, _ := strings.Cut(rest, "\n")
	h := m.heading()
	if first != title || json.Unmarshal([]byte(body), m) != nil || len(h.Lineage) == 0 {
		return errors.New("it is not a manifest")
	}
	verifier, err := note.NewVerifier(h.Key())
	if err != nil {
		return errors.New("it names no key")
	}
	if opened, err := note.Open(signed, note.VerifierList(verifier)); err != nil || opened.Text != title+"\n"+body+"\n" {
		return errors.New("it does not match its signature")
	}
	h.Head, err = chain.OpenCheckpoint([]byte(h.Checkpoint), h.Key())
	return err
}

// ReadKeysManifests returns the manifest of every era that has written to a keys half, which must be one ledger's.
func ReadKeysManifests(ctx context.Context, keys bucket.Bucket, ledgerID string) ([]*KeysManifest, error) {
	all, err := ReadAnyKeysManifests(ctx, keys)
	for _, m := range all {
		if m.Ledger != ledgerID {
			return nil, fmt.Errorf("the keys half belongs to ledger %q, not to %s; each ledger needs a store of its own", m.Ledger, ledgerID)
		}
	}
	return all, err
}

// ReadAnyKeysManifests returns the manifests of a keys half, whatever ledger wrote them.
func ReadAnyKeysManifests(ctx context.Context, keys bucket.Bucket) ([]*KeysManifest, error) {
	names, err := keys.List(ctx, ManifestsFolder)
	if err != nil {
		return nil, err
	}
	var all []*KeysManifest
	for _, name := range names {
		if !eraName.MatchString(name) {
			continue // a file manager's or a copying tool's
		}
		m := new(KeysManifest)
		if err := readManifest(ctx, keys, ManifestsFolder+"/"+name, keysTitle, m); err != nil {
			return nil, err
		}
		if m.Era() != name {
			return nil, fmt.Errorf("%w: %s/%s is signed by another key", ErrDamaged, ManifestsFolder, name)
		}
		all = append(all, m)
	}
	return all, nil
}

// A Forgetting is the removal of a snapshot, with what was decided while it was still listed.
type Forgetting struct {
	ID string `json:"id"`
	// Last says that no other snapshot needs the data of its era.
	Last bool `json:"last"`
	// Lost says that no other needs the secrets of entries that a restore lost.
	Lost bool `json:"lost"`
}

// EraBlobs is the step between the blob numbers that eras begin with.
const EraBlobs = 1 << 34
