package image

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"
	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"
)

// These bound a build's context, after .dockerignore, and each file that is read into memory.
const (
	maxContextBytes = 2 << 30
	maxContextFiles = 200_000
	maxFileBytes    = 1 << 20
)

// dockerfileName is that of the rewritten Dockerfile in the context.
const dockerfileName = ".warren.Dockerfile"

// containerFiles reads from a container through the engine, which keeps symbolic links inside it.
type containerFiles struct {
	engine *client.Client
	id     string
}

// open returns an archive of a file or a directory. It follows a symbolic link.
func (f containerFiles) open(ctx context.Context, name string) (client.CopyFromContainerResult, error) {
	result, err := f.engine.CopyFromContainer(ctx, f.id, client.CopyFromContainerOptions{SourcePath: name})
	if err == nil && result.Stat.Mode&os.ModeSymlink != 0 {
		result.Content.Close()
		result, err = f.engine.CopyFromContainer(ctx, f.id, client.CopyFromContainerOptions{SourcePath: result.Stat.LinkTarget})
	}
	if errdefs.IsNotFound(err) {
		err = refusal{fmt.Errorf("%s: %w", name, os.ErrNotExist)}
	}
	return result, err
}

func (f containerFiles) read(ctx context.Context, name string) (string, error) {
	result, err := f.open(ctx, name)
	if err != nil {
		return "", err
	}
	defer result.Content.Close()
	archive := tar.NewReader(result.Content)
	header, err := archive.Next()
	if err != nil {
		return "", fmt.Errorf("reading %s: %w", name, err)
	} else if header.Typeflag != tar.TypeReg || header.Size > maxFileBytes {
		return "", refusal{fmt.Errorf("%s is not a file of at most 1 MiB", name)}
	}
	data, err := io.ReadAll(archive)
	return string(data), err
}

// ignored returns the patterns of the Dockerfile's own ignore file, or else of the context's.
func (f containerFiles) ignored(ctx context.Context, dir, dockerfile string) (*patternmatcher.PatternMatcher, error) {
	text, err := f.read(ctx, dockerfile+".dockerignore")
	if errors.Is(err, os.ErrNotExist) {
		text, err = f.read(ctx, path.Join(dir, ".dockerignore"))
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	patterns, err := ignorefile.ReadAll(strings.NewReader(text))
	matcher, errMatcher := patternmatcher.New(patterns)
	if err := errors.Join(err, errMatcher); err != nil {
		return nil, refusal{fmt.Errorf(".dockerignore: %w", err)}
	}
	return matcher, nil
}

// writeContext writes a build's context, which has a directory's files and the Dockerfile.
func (f containerFiles) writeContext(ctx context.Context, w io.Writer, dir string, ignored *patternmatcher.PatternMatcher, dockerfile string) error {
	result, err := f.open(ctx, dir)
	if err != nil {
		return err
	}
	defer result.Content.Close()
	if !result.Stat.Mode.IsDir() {
		return refusal{fmt.Errorf("the context %s is not a directory", dir)}
	}
	archive := tar.NewWriter(w)
	if err := copyContext(archive, tar.NewReader(result.Content), ignored); err != nil {
		return err
	}
	// The Dockerfile comes last, so that the engine cannot build a context that was cut short.
	return errors.Join(addText(archive, ".dockerignore", 0o644, ".dockerignore\n"+dockerfileName+"\n"), addText(archive, dockerfileName, 0o644, dockerfile), archive.Close())
}

// copyContext copies an archive whose names all start with one directory, without that directory.
func copyContext(to *tar.Writer, from *tar.Reader, ignored *patternmatcher.PatternMatcher) error {
	relative := func(name string) string {
		_, name, _ = strings.Cut(strings.TrimPrefix(name, "/"), "/")
		return path.Clean("/" + name)[1:]
	}
	var size, files int64
	for {
		header, err := from.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		name := relative(header.Name)
		if skip, err := isLeftOut(name, ignored); err != nil {
			return err
		} else if skip {
			continue
		}
		switch header.Typeflag {
		case tar.TypeReg, tar.TypeDir, tar.TypeSymlink:
		case tar.TypeLink:
			header.Linkname = relative(header.Linkname)
			if skip, _ := isLeftOut(header.Linkname, ignored); skip {
				return refusal{fmt.Errorf("%s is a hard link to %s, so .dockerignore must list both or neither", name, header.Linkname)}
			}
		default:
			continue
		}
		if size, files = size+header.Size, files+1; size > maxContextBytes || files > maxContextFiles {
			return refusal{errors.New("the context has more than 2 GiB or 200,000 files; list what the build does not need in .dockerignore")}
		}
		// The engine unpacks these on the host, so they carry no owner, set-user-ID bit or capability.
		err = to.WriteHeader(&tar.Header{Typeflag: header.Typeflag, Name: name, Linkname: header.Linkname, Size: header.Size, Mode: header.Mode & 0o777, ModTime: header.ModTime})
		if err == nil {
			_, err = io.CopyN(to, from, header.Size)
		}
		if err != nil {
			return err
		}
	}
}

// isLeftOut also covers the files that the engine itself would read, through any symbolic link.
func isLeftOut(name string, ignored *patternmatcher.PatternMatcher) (bool, error) {
	top, _, _ := strings.Cut(name, "/")
	if name == "" || top == ".dockerignore" || top == ".containerignore" || strings.HasPrefix(top, dockerfileName) {
		return true, nil
	} else if ignored == nil {
		return false, nil
	}
	return ignored.MatchesOrParentMatches(name)
}
