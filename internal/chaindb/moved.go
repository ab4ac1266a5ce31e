package chaindb

// Settle is the old name of [DB.Recommit].
func (db *DB) Settle() error { return db.Recommit() }
