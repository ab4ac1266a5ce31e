package durable

// BlockSize is a multiple of the sector size of any disk in common use.
const BlockSize = 4096
