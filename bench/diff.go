package main

var diffSections []section
