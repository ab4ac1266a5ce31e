// Package browsertest drives the built binary's console through Chromium.
// It is a module of its own, so that chromedp stays out of the product's.
//
//	go test -C internal/console/browsertest -tags outside .
//
// With -pictures FOLDER, the tests save every page there in light, dark and at a phone's width, and the README's picture as console.png.
package browsertest
