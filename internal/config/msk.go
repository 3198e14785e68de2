package config

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/twmb/franz-go/pkg/sasl"
	mskauth "github.com/twmb/franz-go/pkg/sasl/aws"
)

// mskIAM signs in to Amazon MSK, given the options of IAMLoginModule. Nothing is looked up until a broker asks.
func mskIAM(options map[string]string) sasl.Mechanism {
	provider := sync.OnceValues(func() (aws.CredentialsProvider, error) { return awsCredentials(options) })
	return mskauth.ManagedStreamingIAM(func(ctx context.Context) (mskauth.Auth, error) {
		p, err := provider()
		if err != nil {
			return mskauth.Auth{}, fmt.Errorf("read the AWS settings for AWS_MSK_IAM: %w", err)
		}
		c, err := p.Retrieve(ctx)
		if err != nil {
			return mskauth.Auth{}, fmt.Errorf("get AWS credentials for AWS_MSK_IAM: %w", err)
		}
		return mskauth.Auth{AccessKey: c.AccessKeyID, SecretKey: c.SecretAccessKey, SessionToken: c.SessionToken}, nil
	})
}

// awsCredentials follows AWS's usual chain, and then assumes the role, if one is named.
func awsCredentials(options map[string]string) (aws.CredentialsProvider, error) {
	cfg, err := awsconfig.LoadDefaultConfig(context.Background(),
		awsconfig.WithSharedConfigProfile(options["awsProfileName"]),
		awsconfig.WithRegion(options["awsStsRegion"]),
		awsconfig.WithDefaultRegion("aws-global"),
	)
	if err != nil || options["awsRoleArn"] == "" {
		return cfg.Credentials, err
	}
	return aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg),
		options["awsRoleArn"], func(o *stscreds.AssumeRoleOptions) {
			o.RoleSessionName = cmp.Or(options["awsRoleSessionName"], "lakesink")
			if id := options["awsRoleExternalId"]; id != "" {
				o.ExternalID = &id
			}
		})), nil
}
