package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"omnimcp/index"
	"omnimcp/omni"
	"omnimcp/omni/config"
)

const (
	defaultModel = "sentence-transformers/all-MiniLM-L6-v2"
	// defaultWeights is the SHA-256 of the weights that the published figures are for.
	defaultWeights = "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db"
	maxModelBytes  = 2 << 30
	modelNameFile  = "name.txt"
)

func newModelCommand(a *app) *cobra.Command {
	withFolder := func(body func(cmd *cobra.Command, folder string, args []string) error) func(*cobra.Command, []string) error {
		return func(cmd *cobra.Command, args []string) error {
			dataDir, err := config.DataDir(a.dataDir)
			if err != nil {
				return err
			}
			return body(cmd, omni.ModelFolder(dataDir), args)
		}
	}
	cmd := group("model", "Show, download or remove the model for search by meaning", &cobra.Command{
		Use: "pull [NAME | FOLDER]", Short: "Download a model from Hugging Face, or copy one from a folder",
		Long:    "Pull installs a BERT sentence encoder, by default " + defaultModel + " (90 MB).\nSearch then uses it with no further setting. HF_ENDPOINT names a mirror.",
		Example: "  omni model pull", Args: cobra.MaximumNArgs(1),
		RunE: withFolder(func(cmd *cobra.Command, folder string, args []string) error {
			return pullModel(cmd, append(args, defaultModel)[0], folder)
		}),
	}, &cobra.Command{
		Use: "remove", Short: "Delete the model and its vectors", Args: cobra.NoArgs,
		RunE: withFolder(func(_ *cobra.Command, folder string, _ []string) error {
			return errors.Join(os.RemoveAll(folder), os.RemoveAll(omni.SearchModel(config.Search{}, filepath.Dir(folder)).CacheDir))
		}),
	})
	cmd.RunE = withFolder(func(cmd *cobra.Command, folder string, _ []string) error {
		name, _ := os.ReadFile(filepath.Join(folder, modelNameFile)) // there may be none
		switch {
		case a.json:
			return printJSON(cmd.OutOrStdout(), map[string]any{"installed": name != nil, "name": string(name), "folder": folder})
		case name == nil:
			say(cmd.OutOrStdout(), "No model is installed. omni model pull downloads one.")
		default:
			say(cmd.OutOrStdout(), "%s, in %s", name, folder)
		}
		return nil
	})
	a.addJSONFlag(cmd)
	return cmd
}

// pullModel replaces the installed model only with one that loads.
func pullModel(cmd *cobra.Command, name, folder string) error {
	if err := os.MkdirAll(filepath.Dir(folder), 0o700); err != nil {
		return err
	}
	draft, err := os.MkdirTemp(filepath.Dir(folder), "model-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	for _, file := range index.ModelFiles() {
		digest, err := fetchModelFile(cmd, name, file, filepath.Join(draft, file))
		if err != nil {
			return fmt.Errorf("getting %s of %s: %w", file, name, err)
		}
		if name == defaultModel && strings.HasSuffix(file, ".safetensors") && digest != defaultWeights {
			return fmt.Errorf("%s is not the file that Omni was tested with; try again, or download the model yourself and pull its folder", file)
		}
	}
	if err := cmp.Or(index.CheckModel(draft), os.WriteFile(filepath.Join(draft, modelNameFile), []byte(name), 0o600)); err != nil {
		return err
	}
	if err := cmp.Or(os.RemoveAll(folder), os.Rename(draft, folder)); err != nil {
		return err
	}
	say(cmd.OutOrStdout(), "Installed %s. Search now matches meaning as well as words.", name)
	return nil
}

func fetchModelFile(cmd *cobra.Command, name, file, to string) (digest string, err error) {
	source, size, err := openModelFile(cmd.Context(), name, file)
	if err != nil {
		return "", err
	}
	defer source.Close()
	out, err := os.Create(to)
	if err != nil {
		return "", err
	}
	hash, bar := sha256.New(), progressBar(cmd.ErrOrStderr(), fmt.Sprintf("%-18s", file))
	for done := int64(0); err == nil && done < maxModelBytes; bar(int(done), int(size)) {
		var n int64
		n, err = io.CopyN(io.MultiWriter(out, hash), source, 1<<20)
		done += n
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), errors.Join(err, out.Close())
}

func openModelFile(ctx context.Context, name, file string) (_ io.ReadCloser, size int64, err error) {
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		source, err := os.Open(filepath.Join(name, file))
		return source, 0, err
	}
	if !regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*$`).MatchString(name) {
		return nil, 0, fmt.Errorf("that is neither a folder nor a name such as %s", defaultModel)
	}
	hub := strings.TrimSuffix(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/")
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, hub+"/"+name+"/resolve/main/"+file, nil)
	if err != nil {
		return nil, 0, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, 0, err
	}
	if resp.StatusCode != http.StatusOK {
		return nil, 0, errors.Join(fmt.Errorf("the hub answered %s; the model must be public, and a BERT with safetensors weights", resp.Status), resp.Body.Close())
	}
	return resp.Body, resp.ContentLength, nil
}
