# Tries each client on the host $1, and prints which got through.
try() { if "${@:2}" >>"$out" 2>&1; then echo "$1 reached"; else echo "$1 failed"; fi; }
work=$(mktemp -d -p .) && cd "$work" && out=$PWD/out && echo '{}' >package.json
try curl curl -fsS "https://$1/"
try plain curl -fsS "http://$1/"
try git git clone -q "https://$1/public.git"
try requests python3 -c "import requests; requests.get('https://$1/').raise_for_status()"
try fetch node -e "fetch('https://$1/').then(it => process.exit(it.ok ? 0 : 1))"
try pip python3 -m pip install -q --retries 0 --disable-pip-version-check --no-cache-dir --target lib -i "https://$1/simple" tiny
try npm npm install --fetch-retries 0 --no-audit --cache cache --registry "https://$1" tiny
