package main

var exportSections []section
