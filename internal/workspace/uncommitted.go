package workspace

import (
	"context"
	"hash/maphash"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// uncommittedFile is a file that differed from HEAD when the baseline was recorded.
type uncommittedFile struct {
	// headBlob is "" if HEAD did not have the file.
	path, headBlob string
}

// recordUncommitted returns the uncommitted files of the user's repository and of those nested in it.
// If the index has versions that are in neither HEAD nor the working tree, it also returns a commit that holds them.
func (w *Workspace) recordUncommitted(ctx context.Context, snapshot *Snapshot) (files []uncommittedFile, stagedCommits []string, err error) {
	var stagedEntries []string
	if !w.isPrivate() {
		files, stagedEntries, err = readStatus(ctx, w.userGit, "")
		if err != nil {
			return nil, nil, err
		}
	}
	for _, name := range snapshot.nestedRepositories {
		nestedFiles, _, err := readStatus(ctx, newNestedGitCommand(w.getAbsolutePath(name)), name+"/")
		// The files of a nested repository that git cannot read are in the snapshot all the same.
		if err != nil && !hasExitStatus(err, 128) {
			return nil, nil, err
		}
		files = append(files, nestedFiles...)
	}
	if len(stagedEntries) == 0 {
		return files, nil, nil
	}
	commit, err := w.commitEntries(ctx, stagedEntries)
	return files, []string{commit}, err
}

// readStatus returns the uncommitted files, each with prefix, and the index entries of files that changed again after they were staged.
func readStatus(ctx context.Context, git gitCommand, prefix string) (files []uncommittedFile, stagedEntries []string, err error) {
	// git status would run the clean filter of each file whose stat data is outdated.
	filterKeys, err := git.readRecords(ctx, "config", "-z", "--name-only", "--get-regexp", `^filter\..*\.(clean|process|required)$`)
	if err != nil && !hasExitStatus(err, 1) {
		return nil, nil, err
	}
	for _, key := range filterKeys {
		git = git.withConfig(key + "=")
	}
	records, err := git.readRecords(ctx, "status", "--porcelain=v2", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=all")
	for _, record := range records {
		switch record[0] {
		case '?':
			files = append(files, uncommittedFile{path: prefix + record[2:]})
		case 'u':
			files = append(files, uncommittedFile{path: prefix + strings.SplitN(record, " ", 11)[10]})
		case '1':
			fields := strings.SplitN(record, " ", 9)
			states, indexMode, headBlob, indexBlob, name := fields[1], fields[4], fields[6], fields[7], fields[8]
			if strings.Trim(headBlob, "0") == "" {
				headBlob = ""
			}
			files = append(files, uncommittedFile{prefix + name, headBlob})
			if !strings.Contains(states, ".") && states[0] != 'D' {
				stagedEntries = append(stagedEntries, indexMode+" "+indexBlob+"\t"+name)
			}
		}
	}
	return files, stagedEntries, err
}

// commitEntries returns a root commit of entries, which are in the format of git update-index --index-info.
func (w *Workspace) commitEntries(ctx context.Context, entries []string) (string, error) {
	directory, err := os.MkdirTemp("", "goal-sidecar-staged-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(directory)
	git := w.privateGit.withEnvironment("GIT_INDEX_FILE=" + filepath.Join(directory, "index"))
	if err := git.withRecords(entries).runCommand(ctx, "update-index", "-z", "--index-info"); err != nil {
		return "", err
	}
	tree, err := git.readLine(ctx, "write-tree")
	if err != nil {
		return "", err
	}
	return w.commitTree(ctx, tree, "Staged versions before the goal\n", nil)
}

// mapHeadBlobs returns the headBlob of each uncommitted file, by path.
func (m *manifest) mapHeadBlobs() map[string]string {
	headBlobs := map[string]string{}
	for _, file := range m.uncommitted {
		headBlobs[file.path] = file.headBlob
	}
	return headBlobs
}

// ListDiscarded returns the files whose uncommitted work in baseline is absent from revision, sorted by path.
//
// That is a file that was deleted and not renamed, was reverted to HEAD, or has lost most of its uncommitted lines.
// Outside a repository nothing is committed, so every deleted file counts.
func (w *Workspace) ListDiscarded(ctx context.Context, baseline, revision string) ([]string, error) {
	metadata, err := w.readManifest(ctx, baseline)
	if err != nil {
		return nil, err
	}
	headBlobs := metadata.mapHeadBlobs()
	changes, err := w.readChanges(ctx, baseline, revision)
	if err != nil {
		return nil, err
	}
	deleted, err := w.privateGit.readRecords(ctx, buildDiffArgs(baseline, revision, nil, "-z", "--name-only", "--find-renames", "--diff-filter=D")...)
	if err != nil {
		return nil, err
	}
	isDiscarded := pathSet{}
	for _, name := range deleted {
		_, wasUncommitted := headBlobs[name]
		isDiscarded[name] = wasUncommitted || w.isPrivate()
	}
	var edited []Change
	for _, change := range changes {
		headBlob, wasUncommitted := headBlobs[change.Path]
		if !wasUncommitted || change.Status != Modified {
			continue
		}
		if change.newBlob == headBlob {
			isDiscarded[change.Path] = true
		} else {
			edited = append(edited, change)
		}
	}
	if err := w.markLostLines(ctx, edited, headBlobs, isDiscarded); err != nil {
		return nil, err
	}
	var discarded []string
	for _, change := range changes {
		if isDiscarded[change.Path] {
			discarded = append(discarded, change.Path)
		}
	}
	return discarded, nil
}

// markLostLines adds to isDiscarded each edited file that has lost most of the lines that it had in addition to HEAD.
func (w *Workspace) markLostLines(ctx context.Context, edited []Change, headBlobs map[string]string, isDiscarded pathSet) error {
	var ids []string
	for _, change := range edited {
		ids = append(ids, headBlobs[change.Path], change.oldBlob, change.newBlob) // Git reports an empty id as missing.
	}
	seed := maphash.MakeSeed()
	var versions [3]map[uint64]bool
	return w.readBlobs(ctx, ids, func(index int, content io.Reader) (err error) {
		versions[index%3], err = hashLines(seed, content)
		if index%3 < 2 {
			return err
		}
		head, before, after := versions[0], versions[1], versions[2]
		var uncommittedCount, lostCount int
		for line := range before {
			if !head[line] {
				uncommittedCount++
			}
			if !head[line] && !after[line] {
				lostCount++
			}
		}
		isDiscarded[edited[index/3].Path] = 2*lostCount > uncommittedCount
		return err
	})
}

// hashLines returns the hashes of the non-blank lines at the start of content, ignoring indentation and line endings.
func hashLines(seed maphash.Seed, content io.Reader) (map[uint64]bool, error) {
	const maxComparedBytes = 4 << 20
	if content == nil {
		return nil, nil
	}
	text, err := io.ReadAll(io.LimitReader(content, maxComparedBytes))
	hashes := map[uint64]bool{}
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimSpace(line); line != "" {
			hashes[maphash.String(seed, line)] = true
		}
	}
	return hashes, err
}
