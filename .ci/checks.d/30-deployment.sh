# The deployment files, as far as they can be checked with no container engine.
docker-compose --profile '*' config --quiet
hadolint Dockerfile
promtool check config config/prometheus/prometheus.yml
promtool test rules config/prometheus/alerts.test.yml
kubernetes-validate --strict --quiet config/kubernetes/api.yaml config/kubernetes/worker.yaml
