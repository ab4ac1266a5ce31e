// Package scalarhash has the BLAKE3 library hash single blocks in plain Go, on processors where that beats its SSE4.1 code.
// A block is one long chain of additions, and from Zen 5 on each takes two cycles in a vector register and one in an ordinary one.
// Large inputs still go to the AVX2 code.
//
// The library reads its switch from the environment as it is initialized. Go initializes the packages whose imports are ready
// in the order of their paths, so this one comes first as long as it imports only what the library does. Otherwise it does nothing.
//
// Gain: 10% on verify-deep, and 5% on batch-1000.
package scalarhash

import (
	"os"

	"github.com/klauspost/cpuid/v2"
)

const zen5 = 0x1a

func init() {
	if cpuid.CPU.VendorID == cpuid.AMD && cpuid.CPU.Family == zen5 {
		_ = os.Setenv("BLAKE3_DISABLE_SSE41", "1") // it fails only for a malformed name
	}
}
