// Package deploytest runs what is in deploy/ against the real programs, with the binary of a release archive.
// Its tests have the build tag outside. They become root through sudo, inside namespaces of their own that have no way out.
package deploytest
