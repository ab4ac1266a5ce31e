// Package snapshot makes backups that an erasure reaches: it takes snapshots (create.go),
// scrubs their stores (scrub.go) and forgets them (forget.go). succession.go is for a change of leader.
// Package snapstore has their format.
//
// The order of writes follows from three rules:
//
//   - No secret leaves before the manifest lists the erasure or expiry that took
//     it, so a restore can always put a marker in its place.
//   - No secret arrives before the chain records the store, and it is read from
//     the keyring under the store's lock, so no scrub can come in between.
//   - A hold or an extension is listed after the secrets of its names, unless the first rule forbids it.
package snapshot
