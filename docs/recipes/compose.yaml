# A server and two clients around one agent. They share a volume and a user, and no network.
x-member: &member
  image: softhca
  network_mode: none
  volumes: ["fabric:/fabric"]

services:
  agent:
    <<: *member
    command: softhca agent --fabric /fabric
    healthcheck:
      test: test -S /fabric/.softhca/agent
      interval: 1s
  server:
    <<: *member
    command: softhca run --fabric /fabric --node 1 rping -s -P -p 7174
    depends_on: {agent: {condition: service_healthy}}
    healthcheck:
      test: softhca status --fabric /fabric | grep -q tcp/7174
      interval: 1s
  client2:
    <<: *member
    command: softhca run --fabric /fabric --node 2 rping -c -a 127.0.0.1 -p 7174 -C 3 -v
    depends_on: {server: {condition: service_healthy}}
  client3:
    <<: *member
    command: softhca run --fabric /fabric --node 3 rping -c -a 127.0.0.1 -p 7174 -C 3 -v
    depends_on: {server: {condition: service_healthy}}

volumes:
  fabric:
