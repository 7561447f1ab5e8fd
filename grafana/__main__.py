from pathlib import Path

from grafana.files import generated_files

ROOT = Path(__file__).resolve().parents[1]


def main() -> None:
    for name, text in generated_files().items():
        path = ROOT / name
        if not path.exists() or path.read_text() != text:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            print(f"wrote {name}")


if __name__ == "__main__":
    main()
