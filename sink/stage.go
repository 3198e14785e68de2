package sink

import (
	"context"
	"path"

	"github.com/lakesink/lakesink/internal/databricks"
)

// Stage puts the rows where a statement can read them, under names never used before. It does nothing for rows
// that are in place, so call it before every Apply. It returns the name of the first file, if there is one.
func (b *Batch) Stage(ctx context.Context) (string, error) {
	first := ""
	for _, p := range b.parts {
		if p.done {
			continue
		}
		if err := b.stage(ctx, p); err != nil {
			return "", classify(err)
		}
		if first == "" && p.file != "" {
			first = path.Base(p.file)
		}
	}
	return first, nil
}

func (b *Batch) stage(ctx context.Context, p *part) (err error) {
	f := b.feed
	if p.keyFile != "" && !p.keysStaged {
		if err := f.upload(ctx, path.Join(f.dir, p.keyFile), p.keyColumns(), p); err != nil {
			return err
		}
		p.keysStaged = true
	}
	if p.relation != "" {
		return nil
	}
	columns := p.stagedColumns(p.pieces > 1)
	if f.sink.area == nil {
		p.relation, err = p.valuesRelation(columns)
		return err
	}
	// The first half of the fence: a statement of an earlier attempt that has not started will not find its file.
	if p.file != "" {
		if err := f.sink.area.Delete(ctx, p.file); err != nil {
			return err
		}
	}
	p.file = path.Join(f.dir, batchFile())
	if err := f.upload(ctx, p.file, columns, p); err != nil {
		return err
	}
	p.relation = f.relations([]string{p.file})[0]
	return nil
}

func (f *Feed) upload(ctx context.Context, name string, columns []stagedColumn, p *part) error {
	local, err := scratchFile(f.sink.spoolDir)
	if err != nil {
		return err
	}
	defer local.discard()
	release, err := acquire(ctx, f.sink.encoders)
	if err != nil {
		return err
	}
	err = writeParquet(local, columns, p.each)
	release()
	if err != nil {
		return spoolError(err)
	}
	return f.sink.area.Put(ctx, name, local.File)
}

// relations returns how a statement reads each of the staged files.
func (f *Feed) relations(files []string) []string {
	var relations []string
	for _, file := range files {
		relations = append(relations, "parquet."+databricks.Ident(f.sink.area.Path(file)).String())
	}
	return relations
}

// Release frees the batch and deletes its files. committed says that its offsets are stored, so that the keys of
// the snapshots it ended can go too. A file that cannot be deleted now goes at the next Begin.
func (b *Batch) Release(ctx context.Context, committed bool) {
	f := b.feed
	var files []string
	for _, p := range b.parts {
		if p.spool.discard(); p.file != "" {
			files = append(files, p.file)
		}
	}
	b.parts = nil
	err := f.deleteFiles(ctx, files)
	for _, id := range b.spentKeys {
		if err == nil && committed && f.sink.area != nil {
			if files, _, err = f.chain(ctx, id); err == nil {
				err = f.deleteFiles(ctx, files)
			}
		}
	}
	if err != nil {
		f.log.Warn("a staged file was not deleted; it goes when the topic is next taken up", "error", err)
	}
}
