package workspace

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// readBlobs streams the content of each of ids to visit, in order. content is nil if the repository lacks the blob.
func (w *Workspace) readBlobs(ctx context.Context, ids []string, visit func(index int, content io.Reader) error) error {
	if len(ids) == 0 {
		return nil
	}
	reader, writer := io.Pipe()
	gitResult := make(chan error, 1)
	go func() {
		_, err := w.privateGit.withInput(strings.Join(ids, "\n")+"\n").streamOutput(ctx, writer, "cat-file", "--batch=%(objectsize)", "--buffer")
		writer.CloseWithError(err)
		gitResult <- err
	}()
	err := parseBlobs(bufio.NewReader(reader), len(ids), visit)
	_ = reader.Close() // This stops git if visit has failed, and returns no error.
	return cmp.Or(err, <-gitResult)
}

func parseBlobs(output *bufio.Reader, count int, visit func(index int, content io.Reader) error) error {
	for index := range count {
		header, err := output.ReadString('\n')
		if err != nil {
			return err
		}
		if strings.HasSuffix(header, " missing\n") {
			if err := visit(index, nil); err != nil {
				return err
			}
			continue
		}
		size, err := strconv.ParseInt(strings.TrimSpace(header), 10, 64)
		if err != nil {
			return fmt.Errorf("unexpected header %q from git cat-file", header)
		}
		content := &io.LimitedReader{R: output, N: size}
		if err := visit(index, content); err != nil {
			return err
		}
		// Skip what visit did not read, and the newline after the content.
		if _, err := io.CopyN(io.Discard, output, content.N+1); err != nil {
			return err
		}
	}
	return nil
}
