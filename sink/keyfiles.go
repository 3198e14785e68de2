package sink

import (
	"context"
	"fmt"
	"path"
	"regexp"
)

// Each load of an open snapshot stages its keys in a file that is named for itself and for the file before it.
// So the newest name is all that has to be stored, and a lost file shows as a break in the chain.
var keyFileName = regexp.MustCompile(`^keys-([a-z2-7]{26})-after-([a-z2-7]{26})?\.parquet$`)

// nextKeyFile adds a link to the snapshot's chain, and returns the name of its file.
func (s *Snapshot) nextKeyFile() string {
	before := s.Keys
	s.Keys = newID()
	return fmt.Sprintf("keys-%s-after-%s.parquet", s.Keys, before)
}

// keyFiles maps an id to its link.
type keyFiles map[string]keyLink

type keyLink struct{ file, before string }

func (f *Feed) keyFilesIn(names []string) keyFiles {
	files := keyFiles{}
	for _, name := range names {
		if m := keyFileName.FindStringSubmatch(name); m != nil {
			files[m[1]] = keyLink{path.Join(f.dir, name), m[2]}
		}
	}
	return files
}

// take removes the chain that ends at id, and returns its files and whether they are all there.
func (k keyFiles) take(id string) (files []string, whole bool) {
	for id != "" {
		link, ok := k[id]
		if !ok {
			return files, false
		}
		delete(k, id)
		files, id = append(files, link.file), link.before
	}
	return files, true
}

// chain returns the files of the chain that ends at id, and whether they are all there.
func (f *Feed) chain(ctx context.Context, id string) ([]string, bool, error) {
	names, err := f.sink.area.List(ctx, f.dir)
	files, whole := f.keyFilesIn(names).take(id)
	return files, whole, err
}

// leftovers returns those of the named files that are ours and that no open snapshot needs.
func (f *Feed) leftovers(names []string, open []Snapshot) []string {
	var files []string
	for _, name := range names {
		if batchFileName.MatchString(name) {
			files = append(files, path.Join(f.dir, name))
		}
	}
	keys := f.keyFilesIn(names)
	for _, s := range open {
		keys.take(s.Keys)
	}
	for _, link := range keys {
		files = append(files, link.file)
	}
	return files
}

func (f *Feed) deleteFiles(ctx context.Context, files []string) error {
	for _, file := range files {
		if err := f.sink.area.Delete(ctx, file); err != nil {
			return err
		}
	}
	return nil
}
