# Four workers as a Kubernetes Indexed Job. Not tested on Kubernetes itself; see docs/deployment.md.
#
#   kubectl create secret generic muster --from-literal=secret="$(head -c 32 /dev/urandom | base64)"
#   kubectl apply -f indexed-job.yaml
apiVersion: v1
kind: Service
metadata: {name: train}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {job-name: train}
---
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 0
  template:
    spec:
      subdomain: train
      restartPolicy: Never
      terminationGracePeriodSeconds: 60
      containers:
        - name: train
          image: training
          # The index comes from JOB_COMPLETION_INDEX, and pod 0 hosts the server.
          command: [/muster, run, --serve, --join, "train-0.train:7077", --workers, "4", --logdir, /runs, --, python, train.py]
          env:
            - name: MUSTER_SECRET
              valueFrom: {secretKeyRef: {name: muster, key: secret}}
          resources:
            limits: {nvidia.com/gpu: 1}
          volumeMounts: [{name: runs, mountPath: /runs}]
      volumes:
        - name: runs
          persistentVolumeClaim: {claimName: runs} # ReadWriteMany
