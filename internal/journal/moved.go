package journal

// Record is the old name of [Frame].
type Record = Frame
