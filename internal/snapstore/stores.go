package snapstore

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

const (
	DataHalf = "data"
	KeysHalf = "keys"
)

// Store is a snapshot store as the chain records it.
type Store struct {
	// Seq is the entry that records it, and Retired the one that gave it up, or 0.
	Seq, Retired chain.Seq
	Keys, Data   string
}

// OpenHalf opens the data half or the keys half at a location.
func OpenHalf(access bucket.Access, location, half string) (bucket.Bucket, error) {
	b, err := access.Open(location)
	if err != nil {
		return nil, err
	}
	return b.Sub(half), nil
}

// ReadStores returns every store that a chain records, oldest first.
func ReadStores(l *state.State) (stores []Store, _ error) {
	for e, err := range l.RecordsOf(context.Background(), []chain.Kind{chain.KindStore, chain.KindRetirement}, 0, l.Size()) {
		if err != nil {
			return nil, err
		}
		stores = StoresAfter(stores, e)
	}
	return stores, nil
}

// StoresAfter changes the stores of a chain by its next record.
func StoresAfter(stores []Store, e *chain.Entry) []Store {
	if s := e.Record.GetStore(); s != nil {
		return append(stores, Store{Seq: e.Seq, Keys: s.GetKeys(), Data: s.GetData()})
	}
	retired := chain.Seq(e.Record.GetRetirement().GetStore())
	if i := slices.IndexFunc(stores, func(s Store) bool { return s.Seq == retired }); i >= 0 {
		stores[i].Retired = e.Seq
	}
	return stores
}

const memberPrefix = "member "

// MemberLocation is what a completion calls a member of a cluster that was given up. A restore records each as a retired store there.
func MemberLocation(name string, id uint64) string {
	return fmt.Sprintf("%s%s (%016x)", memberPrefix, name, id)
}

// IsMember reports whether a location is from MemberLocation. That of a real store is an absolute path, or on S3.
func IsMember(location string) bool { return strings.HasPrefix(location, memberPrefix) }

// InForce deletes the retired stores from a slice, in place.
func InForce(stores []Store) []Store {
	return slices.DeleteFunc(stores, func(s Store) bool { return s.Retired != 0 })
}

// Retirement returns the record that gives a store up.
func Retirement(store chain.Seq) *entryv1.Record {
	return &entryv1.Record{Kind: &entryv1.Record_Retirement{Retirement: &entryv1.Retirement{Store: uint64(store)}}}
}
