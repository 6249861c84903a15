// Package web holds the files of rekap's page.
package web

import "embed"

// Files are index.html and the folder assets, as the browser gets them.
//
//go:embed index.html assets
var Files embed.FS
