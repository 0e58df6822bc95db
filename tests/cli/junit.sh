#!/bin/bash
# --junit writes well-formed XML with a failure for each error, whatever the names in it.
# shellcheck disable=SC2016 # Inner shells expand what is in single quotes.
# shellcheck source=tests/support/gate.sh
source "$(dirname "$0")/../support/gate.sh"
need python3
broken=$SOFTHCA_BUILD/examples/psn_mismatch

# expect_cases FILE JSON: each case's class and child. The file's own counts must agree.
expect_cases() {
	python3 -c '
import json, sys, xml.etree.ElementTree as tree
root = tree.parse(sys.argv[1]).getroot()
for suite in root, root.find("testsuite"):
    for count, tag in ("tests", "testcase"), ("failures", "failure"), ("errors", "error"):
        assert int(suite.get(count)) == len(root.findall(".//" + tag)), count
names = [case.get("name") for case in root.iter("testcase")]
assert len(set(names)) == len(names), names
print(json.dumps([[case.get("classname"), *(part.tag for part in case)]
                  for case in root.iter("testcase")]))' "$1" >cases
	expect_json cases ". == $2"
}

for command in run observe shake; do
	gate 0 $command --junit junit.xml "$GATED" write
	expect_cases junit.xml '[["softhca"]]'
	gate 1 $command --junit junit.xml "$broken"
	expect_cases junit.xml '[["softhca.psn-mismatch", "failure"]]'
	expect_match 'name="psn-mismatch in psn_mismatch at psn_mismatch.c:[0-9]+ ' junit.xml
	expect_match '^fix: give each side' junit.xml
	gate 1 $command --junit junit.xml false
	expect_cases junit.xml '[["softhca", "error"]]'
	expect_match 'exited with status 1' junit.xml
done
gate 3 run --junit junit.xml --deny object-busy "$GATED" refused
expect_cases junit.xml '[["softhca.object-busy", "failure"], ["softhca.bad-attribute", "system-out"]]'
gate 3 run --junit - --expect-traffic true
expect_cases out '[["softhca.no-traffic", "failure"]]'
for command in run observe shake; do
	gate 0 $command --junit - echo '<printed'
	expect_cases out '[["softhca"]]'
done
# The same mistake on two fabrics.
gate 3 run --junit junit.xml --deny OBJECT-BUSY sh -c '"$@"; "$@"' sh "$SOFTHCA" run --private "$GATED" refused
expect_match 'name="object-busy in gated at [^"]* #2"' junit.xml

odd=./$ODD_NAME$'<&]]>\'\xef\xbf\xbf'
cp "$broken" "$odd"
gate 1 run --junit junit.xml "$odd" '</testsuite>'
expect_cases junit.xml '[["softhca.psn-mismatch", "failure"]]'

# A run that is killed leaves no earlier result behind.
gate 137 run --junit junit.xml sh -c 'kill -KILL $PPID; exec sleep 60'
[[ ! -s junit.xml ]] || fail "the earlier result is still there"

printf '<?xml version="1.0" encoding="UTF-8"?>\n<project/>\n' >pom.xml
gate 125 run --junit pom.xml true
expect_match 'would overwrite pom.xml' err
expect_match project pom.xml
gate 125 run --junit report true
expect_match 'both name the file' err
gate 125 observe --junit missing/junit.xml touch ran
[[ ! -e ran ]] || fail "the command ran"

# A job does not pass without the file that it asked for. A failure keeps its own status.
for command in run observe shake; do
	gate 125 $command --junit /dev/full true
	expect_match 'cannot write the report /dev/full' err
	gate 1 $command --junit /dev/full false
done

# What the command has cleaned away is made again.
for command in run observe; do
	mkdir -p made
	gate 1 $command --junit made/junit.xml sh -c '"$0"; rm -rf made report; mkdir made; false' "$broken"
	expect_cases made/junit.xml '[["softhca.psn-mismatch", "failure"]]'
	expect_findings .id '["psn-mismatch"]'
	gate 125 $command --junit made/junit.xml rm -r made
done

# An interrupted search has not passed.
"$SOFTHCA" shake --junit junit.xml sh -c 'touch started; exec sleep 60' 2>err &
wait_for test -e started
kill -TERM $!
expect_status 143 wait $!
expect_cases junit.xml '[["softhca", "error"]]'

# An empty file may have taken its place.
gate 1 run sh -c 'rm report; touch report; "$0"' "$broken"
expect_findings .id '["psn-mismatch"]'

# A pipe that does not block, and is read only once it is full.
for option in --report --junit; do
	python3 -c '
import fcntl, os, select, subprocess, sys
reader, writer = os.pipe()
fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
os.set_blocking(writer, False)
run = subprocess.Popen(sys.argv[1:], stdout=writer)
while select.select([], [writer], [], 0)[1] and run.poll() is None:
    os.sched_yield()
os.close(writer)
print(os.fdopen(reader).read())
sys.exit(run.wait())' "$SOFTHCA" run --private -v "$option" - "$GATED" leaks >out 2>err
	[[ $(grep -o '\(message":\|system-out>note\)' out | wc -l) == 30 ]] || fail "$option gave: $(<out)"
done
