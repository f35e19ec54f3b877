package logging

import (
	"io"
	"os"
)

// OpenFile returns a Writer that appends to a file, which stays open until the process ends.
func OpenFile(path string) (*Writer, error) {
	out, err := openForAppend(path)
	if err != nil {
		return nil, err
	}
	return &Writer{out: out}, nil
}

func openForAppend(path string) (*lineWriter, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	return &lineWriter{out: appendFile{file}, midLine: endsMidLine(file)}, nil
}

// endsMidLine reports whether an earlier process left half a line at a file's end.
func endsMidLine(file *os.File) bool {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return false
	}
	reader, err := os.Open(file.Name())
	if err != nil {
		return false
	}
	defer reader.Close()
	var last [1]byte
	_, err = reader.ReadAt(last[:], info.Size()-1)
	return err == nil && last[0] != '\n'
}

// An appendFile truncates a partial write away, unless another process has appended since.
type appendFile struct{ file *os.File }

func (f appendFile) Write(p []byte) (int, error) {
	n, err := f.file.Write(p)
	if err == nil || n == 0 {
		return n, err
	}
	end, seekErr := f.file.Seek(0, io.SeekCurrent)
	info, statErr := f.file.Stat()
	if seekErr == nil && statErr == nil && info.Size() == end && f.file.Truncate(end-int64(n)) == nil {
		n = 0
	}
	return n, err
}
