package chaindb

import (
	"reflect"

	"github.com/lacuna-ledger/lacuna/chain"
)

const (
	// minScan is how many entries, close together, make a scan.
	minScan     = 256
	stretchSize = 512 << 10
	aheadSize   = 4 << 20
)

// A readAhead asks the kernel for the part of the file that a scan is coming to. bbolt tells the
// kernel that its reads are random, so a scan of a file that is not in memory would wait for the
// disk at every 4 KiB. Entries lie nearly in order. It only gives advice, so no mistake here changes a result.
//
// Gain: three times the rate of verify-chain when the file is not in memory, for 5% less when it is.
type readAhead struct {
	stretch int64 // of the file, by number, that the scan was last in
}

// passed notes that a read of seqs has come to a value, inside the transaction that gave it.
func (r *readAhead) passed(db *DB, seqs []chain.Seq, value []byte) {
	isScan := len(seqs) >= minScan && seqs[len(seqs)-1]-seqs[0] < chain.Seq(2*len(seqs))
	if !isScan || len(value) == 0 {
		return
	}
	// Info gives the address at which the file starts. Nothing is read through either address.
	offset := int64(reflect.ValueOf(&value[0]).Pointer() - db.bolt.Info().Data)
	if offset/stretchSize == r.stretch {
		return
	}
	r.stretch = offset / stretchSize
	file, err := db.disk.Open(db.bolt.Path(), true)
	if err != nil {
		return
	}
	defer file.Close()
	file.WillRead(r.stretch*stretchSize, stretchSize)
	file.WillRead(r.stretch*stretchSize+aheadSize, stretchSize)
}
