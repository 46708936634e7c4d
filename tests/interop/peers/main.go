// Command peers puts other people's Go libraries within reach of the interoperability tests.
//
//	peers agent SOCKET      serve an ssh-agent with one new key, and print its fingerprint
//	peers entries URL VKEY  print a log's entries in hex, as torchwood's tile client reads them
//	peers root DIR VKEY     print a log's root as sumdb/tlog computes it from the entry bundles
//	peers sign KEYFILE      sign standard input as a note
package main

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"filippo.io/torchwood"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func main() {
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "agent":
		serveAgent(args[1])
	case len(args) == 3 && args[0] == "entries":
		printEntries(args[1], args[2])
	case len(args) == 3 && args[0] == "root":
		printRoot(folder(args[1]), args[2])
	case len(args) == 2 && args[0] == "sign":
		sign(args[1])
	default:
		log.Fatal("usage: peers agent|entries|root|sign ...")
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func serveAgent(socket string) {
	public, private, err := ed25519.GenerateKey(nil)
	check(err)
	keys := agent.NewKeyring()
	check(keys.Add(agent.AddedKey{PrivateKey: private}))
	listener := must(net.Listen("unix", socket))
	fmt.Println(ssh.FingerprintSHA256(must(ssh.NewPublicKey(public))))
	for {
		go agent.ServeAgent(keys, must(listener.Accept()))
	}
}

func sign(keyFile string) {
	signer := must(note.NewSigner(strings.TrimSpace(string(must(os.ReadFile(keyFile))))))
	text := string(must(io.ReadAll(os.Stdin)))
	must(os.Stdout.Write(must(note.Sign(&note.Note{Text: text}, signer))))
}

func signedTree(checkpoint []byte, vkey string) tlog.Tree {
	opened := must(note.Open(checkpoint, note.VerifierList(must(note.NewVerifier(vkey)))))
	return must(torchwood.ParseCheckpoint(opened.Text)).Tree
}

func printEntries(url, vkey string) {
	ctx := context.Background()
	fetcher := must(torchwood.NewTileFetcher(url))
	tree := signedTree(must(fetcher.ReadEndpoint(ctx, "checkpoint")), vkey)
	client := must(torchwood.NewClient(fetcher))
	// The client stops short of a partial bundle until it is asked again.
	for next := int64(0); next < tree.N; {
		for index, entry := range client.Entries(ctx, tree, next) {
			fmt.Printf("%x\n", entry)
			next = index + 1
		}
		check(client.Err())
	}
}

// A folder is a log on disk, and a tlog.TileReader.
type folder string

func (f folder) read(path string) []byte {
	return must(os.ReadFile(filepath.Join(string(f), path)))
}

func (f folder) Height() int                     { return torchwood.TileHeight }
func (f folder) SaveTiles([]tlog.Tile, [][]byte) {}

func (f folder) ReadTiles(tiles []tlog.Tile) (data [][]byte, _ error) {
	for _, tile := range tiles {
		data = append(data, f.read(torchwood.TilePath(tile)))
	}
	return data, nil
}

// printRoot builds the tree anew from the entries, and requires each hash tile to be the same.
func printRoot(f folder, vkey string) {
	tree := signedTree(f.read("checkpoint"), vkey)
	var stored []tlog.Hash
	hashes := tlog.HashReaderFunc(func(indexes []int64) (found []tlog.Hash, _ error) {
		for _, index := range indexes {
			found = append(found, stored[index])
		}
		return found, nil
	})
	for count := int64(0); count < tree.N; {
		width := int(min(tree.N-count, torchwood.TileWidth))
		tile := tlog.Tile{H: f.Height(), L: -1, N: count / torchwood.TileWidth, W: width}
		bundle := f.read(torchwood.TilePath(tile))
		for range width {
			entry, rest, err := torchwood.ReadTileEntry(bundle)
			check(err)
			stored = append(stored, must(tlog.StoredHashes(count, entry, hashes))...)
			bundle, count = rest, count+1
		}
	}
	for _, tile := range tlog.NewTiles(f.Height(), 0, tree.N) {
		path := torchwood.TilePath(tile)
		if !slices.Equal(f.read(path), must(tlog.ReadTileData(tile, hashes))) {
			log.Fatalf("%s is not the tile of these entries", path)
		}
	}
	root := must(tlog.TreeHash(tree.N, hashes))
	if root != must(tlog.TreeHash(tree.N, tlog.TileHashReader(tree, f))) {
		log.Fatal("the entries and the tiles have different roots")
	}
	fmt.Println(root)
}
