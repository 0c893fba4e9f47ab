{% if "cargo" in programs %}
      - name: Install the Rust toolchains that the two sides pin
        run: |
          for revision in "$BASE" "$HEAD"; do
            # A toolchain that is given by `path` is code of the change, and is never installed.
            git grep -L -z -w path "$revision" -- ':(glob)**/rust-toolchain' ':(glob)**/rust-toolchain.toml' |
              while IFS= read -r -d '' file; do
                directory=$(mktemp -d)
                git show "$file" > "$directory/rust-toolchain"
                (cd "$directory" && rustup toolchain install --no-self-update)
              done
          done
{% endif %}
