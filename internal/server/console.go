package server

import (
	"embed"
	"net/http"
)

//go:embed console
var console embed.FS

func consoleFiles() http.Handler { return http.FileServerFS(console) }
