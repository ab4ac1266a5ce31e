// Package browsertest drives the built binary's console through Chromium.
// It is a module of its own, so that chromedp stays out of the product's.
//
//	go test -C internal/console/browsertest -tags outside .
package browsertest
